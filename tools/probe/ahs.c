/*
 * How many address handles a NIC really grants. Handles for one address in one protection domain
 * may be one and the same, and a made-up address is refused. So this makes one for each address of
 * the job in one domain after another, as the ranks of a node would.
 */
#include <errno.h>

#include "core/util/clock.h"
#include "tools/probe/figures.h"
#include "tools/probe/probe.h"
#include "tools/probe/samples.h"

enum {
    MAX_PDS = 1024,
    MAX_AHS = 8192
};

struct hoard {
    struct ibv_pd *pds[MAX_PDS];
    struct ibv_ah *ahs[MAX_AHS];
    size_t pd_count, ah_count;
    bool refused;
    struct samples creation;
};

static bool is_full(const struct hoard *hoard)
{
    return hoard->refused || hoard->ah_count == MAX_AHS;
}

/* Only ENOMEM is the limit. EINVAL is an address that this NIC cannot reach. */
static void add_ah(struct hoard *hoard, struct ibv_pd *pd, union ibv_gid gid)
{
    struct ibv_ah_attr attributes = {.grh.dgid = gid, .is_global = 1, .port_num = 1};
    int64_t start_ns = efac_now_ns();
    struct ibv_ah *ah = ibv_create_ah(pd, &attributes);
    if (ah != NULL) {
        samples_add(&hoard->creation, start_ns);
        hoard->ahs[hoard->ah_count++] = ah;
    } else {
        hoard->refused = errno == ENOMEM;
        require(errno == ENOMEM || errno == EINVAL, "create an address handle");
    }
}

static void fill(struct hoard *hoard, struct ibv_context *context, const union ibv_gid *gids,
                 size_t gid_count)
{
    struct ibv_pd *pd;
    while (!is_full(hoard) && hoard->pd_count < MAX_PDS && (pd = ibv_alloc_pd(context)) != NULL) {
        hoard->pds[hoard->pd_count++] = pd;
        for (size_t i = 0; i < gid_count && !is_full(hoard); i++) {
            add_ah(hoard, pd, gids[i]);
        }
    }
}

static void release(const struct hoard *hoard)
{
    for (size_t i = 0; i < hoard->ah_count; i++) {
        ibv_destroy_ah(hoard->ahs[i]);
    }
    for (size_t i = 0; i < hoard->pd_count; i++) {
        ibv_dealloc_pd(hoard->pds[i]);
    }
}

void count_ahs(struct ibv_context *context, const union ibv_gid *gids, size_t gid_count)
{
    struct hoard hoard = {0};
    struct ibv_device_attr device;
    errno = ibv_query_device(context, &device);
    require(errno == 0, "query the device");
    fill(&hoard, context, gids, gid_count);
    release(&hoard);
    print_figure("ah_time", samples_time(&hoard.creation));
    print_figure("ahs_advertised", device.max_ah);
    print_figure("ahs_granted", (double)hoard.ah_count);
    print_figure("ahs_refused", hoard.refused);
    print_figure("ah_domains", (double)hoard.pd_count);
    print_figure("ah_addresses", (double)gid_count);
}
