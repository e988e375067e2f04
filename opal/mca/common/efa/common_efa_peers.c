/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns Open MPI's process names into the endpoint's addresses, through the modex. */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

/* No version in the key: a rank of another release must find the address, to refuse it clearly. */
#define MODEX_KEY "ompi-efa.address"
#define COLLECTIVES_KEY "ompi-efa.collectives"

/* Addresses in our own job by rank, complemented so that untouched pages read as not inserted. */
static _Atomic fi_addr_t *job_addresses;
static atomic_bool admitted;

/*
 * Sessions may close the endpoint and open another, and PMIx may go on answering a key with the
 * first value. So each later opening has its own key too; a job's ranks open together, in one
 * fence.
 */
static unsigned openings;
static char own_job_key[sizeof MODEX_KEY + 16];

uint64_t opal_common_efa_name_of(opal_process_name_t name)
{
    return (uint64_t)name.jobid << 32 | name.vpid;
}

void opal_common_efa_publish_address(void)
{
    const efac_address *address = efac_own_address(opal_common_efa_endpoint);
    int status;
    OPAL_MODEX_SEND_STRING(status, OPAL_COMMON_EFA_PMIX(GLOBAL), MODEX_KEY, address,
                           efac_address_size(address));
    if (status == OPAL_SUCCESS && openings++ > 0) {
        snprintf(own_job_key, sizeof own_job_key, MODEX_KEY ".%u", openings);
        OPAL_MODEX_SEND_STRING(status, OPAL_COMMON_EFA_PMIX(GLOBAL), own_job_key, address,
                               efac_address_size(address));
    }
    job_addresses = efac_alloc_zeroed(opal_common_efa_job_size() * sizeof job_addresses[0]);
    if (status != OPAL_SUCCESS) {
        opal_common_efa_abort("cannot publish this rank's address (Open MPI error %d). Fix: check "
                              "that the launcher's PMIx works.",
                              status);
    }
}

_Atomic fi_addr_t *opal_common_efa_job_addresses(void)
{
    return job_addresses;
}

void opal_common_efa_forget_all(void)
{
    free((void *)job_addresses);
    job_addresses = NULL;
    atomic_store(&admitted, false);
}

static _Atomic fi_addr_t *slot_of(opal_process_name_t name)
{
    bool ours = name.jobid == OPAL_PROC_MY_NAME.jobid && name.vpid < opal_common_efa_job_size();
    return ours ? &job_addresses[name.vpid] : NULL;
}

/* Fetches one value at a time: of two requests about one rank, PMIx may answer only the first. */
static int fetch_value(const char *key, opal_process_name_t name, uint8_t **bytes, size_t *size)
{
    static pthread_mutex_t fetching = PTHREAD_MUTEX_INITIALIZER;
    int status;
    pthread_mutex_lock(&fetching);
    OPAL_MODEX_RECV_STRING(status, key, &name, bytes, size);
    pthread_mutex_unlock(&fetching);
    return status;
}

size_t opal_common_efa_fetch(const char *key, uint32_t rank, void *value, size_t capacity)
{
    uint8_t *bytes = NULL;
    size_t size = 0;
    opal_process_name_t name = {.jobid = OPAL_PROC_MY_NAME.jobid, .vpid = rank};
    bool fits = fetch_value(key, name, &bytes, &size) == OPAL_SUCCESS && bytes && size <= capacity;
    if (fits) {
        memcpy(value, bytes, size);
    }
    free(bytes);
    return fits ? size : 0;
}

bool opal_common_efa_published_address(uint32_t rank, efac_whole_address *address)
{
    size_t size = opal_common_efa_fetch(openings > 1 ? own_job_key : MODEX_KEY, rank, address,
                                        sizeof *address);
    return size >= sizeof address->first && address->first.version == EFAC_WIRE_VERSION &&
           size == efac_address_size(&address->first);
}

static fi_addr_t insert_peer(opal_process_name_t name)
{
    uint8_t *bytes = NULL;
    size_t size = 0;
    int status =
        fetch_value(openings > 1 && slot_of(name) ? own_job_key : MODEX_KEY, name, &bytes, &size);
    efac_error error = {
        "the peer has published no ompi-efa address. Fix: install ompi-efa on every node, "
        "and start every job that takes part with --mca mtl efa."};
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    if (status != OPAL_SUCCESS || !bytes ||
        efac_av_insert(opal_common_efa_endpoint, bytes, size, &address, &error) != 0) {
        opal_common_efa_say_of_peer("cannot reach", opal_common_efa_name_of(name), error.text);
        opal_common_efa_stop_job();
    }
    free(bytes);
    return address;
}

/* Threads that race here insert the same address, and get the same answer. */
fi_addr_t opal_common_efa_address_of(opal_process_name_t name)
{
    _Atomic fi_addr_t *slot = slot_of(name);
    fi_addr_t address = slot ? ~atomic_load(slot) : FI_ADDR_NOTAVAIL;
    if (address == FI_ADDR_NOTAVAIL) {
        address = insert_peer(name);
    }
    if (slot) {
        atomic_store(slot, ~address);
    }
    return address;
}

/* A BTL is not told who shares a window, and any rank's put may come while this one computes. */
void opal_common_efa_admit_job(void)
{
    efac_info info;
    efac_query(opal_common_efa_endpoint, &info);
    if (!(info.rdma_read || info.rdma_write) || atomic_load(&admitted)) {
        return;
    }
    opal_process_name_t name = OPAL_PROC_MY_NAME;
    for (name.vpid = 0; name.vpid < opal_common_efa_job_size(); name.vpid++) {
        efac_admit(opal_common_efa_endpoint, opal_common_efa_address_of(name));
    }
    atomic_store(&admitted, true);
}

void opal_common_efa_forget(opal_process_name_t name)
{
    _Atomic fi_addr_t *slot = job_addresses ? slot_of(name) : NULL;
    fi_addr_t address = slot ? ~atomic_exchange(slot, 0) : FI_ADDR_NOTAVAIL;
    if (address != FI_ADDR_NOTAVAIL) {
        efac_av_remove(opal_common_efa_endpoint, address);
    }
}

/* If this fails, so does publishing the address, which reports it. */
void opal_common_efa_publish_collectives(uint8_t chosen)
{
    IGNORED int status;
    OPAL_MODEX_SEND_STRING(status, OPAL_COMMON_EFA_PMIX(GLOBAL), COLLECTIVES_KEY, &chosen,
                           sizeof chosen);
}

void opal_common_efa_require_collectives(opal_process_name_t name, uint8_t chosen)
{
    static _Atomic uint64_t last_checked = EFAC_NO_NAME;
    if (last_checked == opal_common_efa_name_of(name)) {
        return;
    }
    opal_common_efa_address_of(name); /* which says so if the rank has no ompi-efa at all */
    uint8_t *bytes = NULL;
    size_t size = 0;
    if (fetch_value(COLLECTIVES_KEY, name, &bytes, &size) != OPAL_SUCCESS || !bytes || size != 1 ||
        *bytes != chosen) {
        opal_common_efa_say_of_peer(
            "cannot run collectives with", opal_common_efa_name_of(name),
            "the two ranks differ in what they leave to coll/efa. Fix: give all ranks the same "
            "settings of coll and its components, and install all of ompi-efa on every node.");
        opal_common_efa_stop_job();
    }
    free(bytes);
    last_checked = opal_common_efa_name_of(name);
}
