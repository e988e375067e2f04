/* SPDX-License-Identifier: BSD-3-Clause */
/* Where the launcher bound this node's ranks. It said so at launch, so asking sends nothing. */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#include <stdlib.h>
#include <string.h>

void opal_common_efa_local_bindings(char **cpus, unsigned local_ranks)
{
    char *peers = opal_common_efa_local_peers();
    char *rest = peers;
    for (const char *peer; (peer = strsep(&rest, ","));) {
        opal_process_name_t name = {.jobid = OPAL_PROC_MY_NAME.jobid,
                                    .vpid = (opal_vpid_t)strtoul(peer, NULL, 10)};
        char *list = opal_common_efa_cpus_of(name);
        unsigned local_rank = list ? opal_common_efa_local_rank_of(name) : local_ranks;
        if (local_rank < local_ranks && !cpus[local_rank]) {
            cpus[local_rank] = list;
        } else {
            free(list);
        }
    }
    free(peers);
}
