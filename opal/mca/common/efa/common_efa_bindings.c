/* SPDX-License-Identifier: BSD-3-Clause */
/* Where the launcher has put the ranks: their hosts and CPUs. PMIx has them, so nothing is sent. */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

/* Leaves `*place` as it is unless the launcher gave that process the key. */
#define LOOK_UP(key, name, place, type)                                                \
    do {                                                                               \
        int status;                                                                    \
        OPAL_MODEX_RECV_VALUE_OPTIONAL(status, OPAL_COMMON_EFA_PMIX(key), name, place, \
                                       OPAL_COMMON_EFA_PMIX_TYPE(type));               \
        (void)status;                                                                  \
    } while (0)

char *opal_common_efa_local_peers(void)
{
    opal_process_name_t name = {.jobid = OPAL_PROC_MY_NAME.jobid, .vpid = OPAL_VPID_WILDCARD};
    char *peers = NULL;
    LOOK_UP(LOCAL_PEERS, &name, &peers, STRING);
    return peers;
}

char *opal_common_efa_launcher_host(uint32_t rank)
{
    opal_process_name_t name = {.jobid = OPAL_PROC_MY_NAME.jobid, .vpid = rank};
    char *host = NULL;
    LOOK_UP(HOSTNAME, &name, &host, STRING);
    return host;
}

void opal_common_efa_local_bindings(char **cpus, unsigned local_ranks)
{
    opal_process_name_t name = {.jobid = OPAL_PROC_MY_NAME.jobid};
    char *peers = opal_common_efa_local_peers();
    char *rest = peers;
    for (const char *peer; (peer = strsep(&rest, ","));) {
        char *list = NULL; /* as in "0-3,8" */
        uint16_t local_rank = UINT16_MAX;
        uint16_t *into = &local_rank;
        name.vpid = (opal_vpid_t)strtoul(peer, NULL, 10);
        LOOK_UP(CPUSET, &name, &list, STRING);
        if (list) {
            LOOK_UP(LOCAL_RANK, &name, &into, UINT16);
        }
        if (local_rank < local_ranks && !cpus[local_rank]) {
            cpus[local_rank] = list;
        } else {
            free(list);
        }
    }
    free(peers);
}
