/* Settings of libfabric and mtl/ofi, which ompi-efa ignores. docs/from-mtl-ofi.md repeats them. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/doctor/checks.h"
#include "tools/doctor/findings.h"
#include "tools/text.h"

/* The first pattern that matches counts. */
static const struct variable {
    const char *pattern;
    const char *equivalent;
} variables[] = {
    {"FI_PROVIDER", "--mca pml cm --mca mtl efa chooses the transport"},
    {"FI_LOG_LEVEL", "--mca mtl_efa_verbose 1, and --mca mtl_efa_stats 1 for counters"},
    {"FI_EFA_USE_DEVICE_RDMA", "--mca mtl_efa_disable rdma_read,rdma_write in place of 0"},
    {"FI_EFA_IFACE", "--mca mtl_efa_devices NAME,..., with the names that ibv_devinfo gives"},
    {"FI_EFA_ENABLE_SHM_TRANSFER", "--mca mtl_efa_shm 0 or 1"},
    {"FI_SHM_DISABLE_CMA", "--mca mtl_efa_cma 0"},
    {"FI_EFA_FORK_SAFE", "none: fork is always safe"},
    {"FI_EFA_USE_HUGE_PAGE", "none: no huge pages are asked for"},
    {"FI_EFA_INTER_MIN_READ_MESSAGE_SIZE", "--mca mtl_efa_rendezvous_size BYTES"},
    {"FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE", "--mca mtl_efa_rendezvous_size BYTES"},
    {"FI_EFA_RUNT_SIZE", "none: 320 KiB go ahead; for 0, --mca mtl_efa_disable large_copies"},
    {"FI_EFA_TX_SIZE", "--mca mtl_efa_queue_depth N; what does not fit is queued"},
    {"FI_EFA_RX_SIZE", "--mca mtl_efa_queue_depth N; posted receives have no limit"},
    {"FI_EFA_CQ_SIZE", "none: the CQ is sized so that it cannot overflow"},
    {"FI_EFA_TX_MIN_CREDITS", "none: mtl_efa_unexpected_budget bounds what a receiver holds"},
    {"FI_EFA_RECVWIN_SIZE", "none: packets are put in order however far ahead they run"},
    {"FI_EFA_SHM_AV_SIZE", "none: shared memory is sized by the ranks of the node"},
    {"FI_EFA_IMPLICIT_AV_SIZE", "--mca mtl_efa_implicit_av_size N; 0 does not mean unlimited"},
    {"FI_EFA_USE_UNSOLICITED_WRITE_RECV", "--mca btl_efa_rx_cq_data on in place of 0"},
    {"FI_EFA_MR_*", "none: registrations are cached up to the rank's share of the NIC"},
    {"FI_MR_CACHE_*",
     "--mca mtl_efa_disable mr_cache turns the cache off; it has no other setting"},
    {"FI_EFA_SET_CUDA_SYNC_MEMOPS", "none: GPU memory is never registered with the NIC"},
    {"OMPI_MCA_mtl_ofi_av", "--mca mtl_efa_av_type map or table"},
    {"OMPI_MCA_mtl_ofi_*", "none"},
    {"FI_*", "none"},
};

#define VARIABLE_COUNT (sizeof(variables) / sizeof(variables[0]))

void print_variables(void)
{
    for (size_t i = 0; i < VARIABLE_COUNT; i++) {
        printf("%s\t%s\n", variables[i].pattern, variables[i].equivalent);
    }
}

static void report_if_ignored(const char *name)
{
    for (size_t i = 0; i < VARIABLE_COUNT; i++) {
        if (fnmatch(variables[i].pattern, name, 0) == 0) {
            fact_text("name", name);
            fact_text("equivalent", variables[i].equivalent);
            finding("variable", VERDICT_NOTE,
                    "%s is set, and ompi-efa ignores it.\nEquivalent: %s.", name,
                    variables[i].equivalent);
            return;
        }
    }
}

void check_variables(void)
{
    for (char **entry = environ; *entry != NULL; entry++) {
        char *name = text_format("%.*s", (int)strcspn(*entry, "="), *entry);
        report_if_ignored(name);
        free(name);
    }
}
