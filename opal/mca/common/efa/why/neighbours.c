/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/neighbours.h"

#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"
#include "opal/mca/common/efa/why/local.h"

#include <sys/stat.h>
#include <unistd.h>

#define MODEX_KEY "ompi-efa.process"

typedef struct process_id {
    uint64_t pid_namespace; /* 0 if /proc does not show it */
    int64_t pid;
} process_id;

static process_id own_process(void)
{
    struct stat found;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/ns/pid", (int)getpid());
    return (process_id){stat(path, &found) == 0 ? found.st_ino : 0, getpid()};
}

/* If this fails, so does publishing the address, which reports it. */
void why_publish_process(void)
{
    process_id own = own_process();
    IGNORED int status;
    OPAL_MODEX_SEND_STRING(status, OPAL_COMMON_EFA_PMIX(GLOBAL), MODEX_KEY, &own, sizeof own);
}

static why_process_state state_of_rank(uint32_t rank, uint32_t *pid)
{
    process_id other = {0};
    bool is_visible =
        opal_common_efa_fetch(MODEX_KEY, rank, &other, sizeof other) == sizeof other &&
        other.pid_namespace && other.pid_namespace == own_process().pid_namespace;
    *pid = (uint32_t)other.pid;
    return is_visible ? why_state_of_process((pid_t)other.pid, NULL) : WHY_PROCESS_LIVE;
}

/* Returns a flag for each rank of the job. */
static bool *find_local_ranks(void)
{
    bool *is_local = efac_alloc_zeroed(opal_common_efa_job_size());
    char *peers = opal_common_efa_local_peers();
    char *rest = peers;
    for (const char *peer; (peer = strsep(&rest, ","));) {
        unsigned long rank = strtoul(peer, NULL, 10);
        if (rank < opal_common_efa_job_size()) {
            is_local[rank] = true;
        }
    }
    free(peers);
    return is_local;
}

void why_add_neighbours(why_snapshot *snapshot)
{
    uint32_t size = opal_common_efa_job_size();
    bool *is_local = find_local_ranks();
    for (uint32_t step = 1; step < size && snapshot->item_count < WHY_ITEMS_MAX; step++) {
        uint32_t rank = (OPAL_PROC_MY_NAME.vpid + step) % size;
        if (!is_local[rank]) {
            continue;
        }
        uint32_t pid;
        why_process_state state = state_of_rank(rank, &pid);
        if (state == WHY_PROCESS_LIVE) {
            break;
        }
        snapshot->items[snapshot->item_count++] =
            (why_item){.kind = WHY_NEIGHBOUR,
                       .peer = (int32_t)rank,
                       .count = pid,
                       .detail = state == WHY_PROCESS_STOPPED ? WHY_STOPPED : WHY_ENDED};
    }
    free(is_local);
}

void why_find_host(uint32_t rank, char host[WHY_NAME_SIZE])
{
    char *name = opal_common_efa_launcher_host(rank);
    snprintf(host, WHY_NAME_SIZE, "%s", name ? name : "");
    free(name);
}
