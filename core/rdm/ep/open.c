/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening, describing and destroying an endpoint. */
#include "core/rdm/ep/ep.h"
#include "core/rdm/link/link.h"
#include "core/rdm/rma/rma.h"
#include "core/rdm/tag/rx_op.h"
#include "core/util/clock.h"

#include <sys/random.h>
#include <unistd.h>

_Static_assert(offsetof(efac_endpoint, more_rails) ==
                   offsetof(efac_endpoint, address) + sizeof(efac_address),
               "an address is followed by its further rails");

void efac_config_defaults(efac_config *config)
{
    *config = (efac_config){.local_ranks = 1,
                            .shm = true,
                            .cma = true,
                            .fast_overwrite = efac_overwrites_without_fetching(),
                            .direct_queues = true,
                            .rails = 1,
                            .av_type = FI_AV_MAP,
                            .rendezvous_size = 128 * EFAC_KIB,
                            .unexpected_budget = 128 * EFAC_MIB,
                            .implicit_av_size = 4096,
                            .queue_limit = EFAC_QUEUE_LIMIT_MAX,
                            .close_timeout_ms = 10000,
                            .keepalive_interval_ms = 5000};
}

static uint64_t draw_incarnation(void)
{
    uint64_t random = 0;
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random) {
        uint64_t seed = efac_shm_node_id() ^ (uint64_t)getpid() << 40 ^ efac_now_us();
        random = seed * UINT64_C(0x9e3779b97f4a7c15);
    }
    return random ? random : 1;
}

static void init_state(efac_endpoint *endpoint, const efac_config *config)
{
    endpoint->config = *config;
    efac_lock_init(&endpoint->lock, config->threaded || !config->threads_started
                                        ? &endpoint->config.threaded
                                        : config->threads_started);
    endpoint->completed_end = &endpoint->completed;
    endpoint->address = (efac_address){.version = EFAC_WIRE_VERSION,
                                       .incarnation = draw_incarnation(),
                                       .node = efac_shm_node_id(),
                                       .name = config->name};
    efac_list_init(&endpoint->due);
    for (unsigned stall = 0; stall < EFAC_STALLS; stall++) {
        efac_list_init(&endpoint->stalled[stall]);
    }
    efac_list_init(&endpoint->working);
    efac_list_init(&endpoint->ep.datagrams.queued);
    efac_list_init(&endpoint->ep.datagrams.posted);

    efac_av_open(&endpoint->av, config->av_type, config->av_strict, sizeof(efac_peer),
                 &endpoint->counters);
    efac_tag_init(endpoint);
    efac_rma_init(endpoint);
    efac_pool_init(&endpoint->ep.discards, sizeof(efac_discard));
}

static int open_inbox(efac_endpoint *endpoint, efac_error *error)
{
    const efac_config *config = &endpoint->config;
    efac_ep_state *ep = &endpoint->ep;
    int status = efac_shm_segment_create(endpoint->address.incarnation, config->local_ranks,
                                         config->unexpected_budget, config->shm, &endpoint->inbox,
                                         &endpoint->address.shm_segment, error);
    if (status) {
        return status;
    }
    efac_shm_reader_init_queue(&ep->queue, endpoint->inbox);
    ep->ring_count = endpoint->inbox->ring_count;
    for (unsigned ring = 0; ring < ep->ring_count; ring++) {
        efac_shm_reader_init_ring(&ep->rings[ring], endpoint->inbox, ring);
    }
    if (config->shm && config->cma && config->local_ranks > 1) {
        efac_cma_allow_peers();
    }
    return 0;
}

int efac_open(const efac_config *config, efac_endpoint **opened, efac_error *error)
{
    efac_endpoint *endpoint = efac_alloc_zeroed(sizeof *endpoint);
    init_state(endpoint, config);
    int status = open_inbox(endpoint, error);
    status = status ? status : efac_rails_open(endpoint, error);
    endpoint->config.devices = NULL; /* the caller may free the text */
    if (status) {
        efac_endpoint_destroy(endpoint);
        return status;
    }
    *opened = endpoint;
    return 0;
}

void efac_endpoint_destroy(efac_endpoint *endpoint)
{
    EFAC_FOREACH_PEER (peer, endpoint) {
        if (peer->work) {
            efac_peer_abandon(endpoint, peer);
        }
        efac_peer_release(endpoint, peer);
    }
    assert(endpoint->ops.count == 0);
    efac_tag_clear(endpoint);
    efac_rma_clear(endpoint);
    efac_av_close(&endpoint->av);
    efac_datagrams_clear(endpoint);
    efac_rails_close(endpoint);
    if (endpoint->inbox) {
        efac_shm_segment_destroy(endpoint->inbox, endpoint->address.shm_segment);
    }
    efac_pool_clear(&endpoint->path.rdmas);
    efac_pool_clear(&endpoint->ep.discards);
    efac_id_table_clear(&endpoint->ops);
    /* Only a message that was claimed and never received may be left. */
    assert(endpoint->blocks.in_use == 0 || endpoint->tag.budget.used > 0);
    efac_blocks_clear(&endpoint->blocks);
    efac_events_clear(&endpoint->events);
    free(endpoint->link.departures.incarnations);
    free(endpoint->ep.parked.arrivals);
    free(endpoint);
}

void efac_query(const efac_endpoint *endpoint, efac_info *info)
{
    *info = (efac_info){.why_no_device = endpoint->link.why_no_device.text,
                        .why_these_devices = endpoint->link.why_these_devices.text,

                        .packet_payload = EFAC_SHM_PACKET_MAX - sizeof(efac_header)};
    const efac_address *address = &endpoint->address;
    info->rdma_read = address->capabilities & EFAC_SRD_READ;
    info->rdma_write = address->capabilities & EFAC_SRD_WRITE;
    info->unsolicited_writes = address->capabilities & EFAC_SRD_UNSOLICITED;
    EFAC_FOREACH_RAIL (rail, endpoint) {
        info->rails[rail - endpoint->rail] = rail->device.name;
        info->direct_queues = rail->direct;
        info->wide_wqes = rail->inline_size > EFAC_WQE_INLINE;
        info->registers_buffers = !rail->device.hides_pages_from_fork;

        info->packet_payload = address->mtu - sizeof(efac_header);
        info->registered_bytes +=
            (size_t)(rail->send_buffers.count + rail->receive_buffers.count) * rail->device.mtu;
    }
    info->device = info->rails[0];
}

const efac_counters *efac_get_counters(const efac_endpoint *endpoint)
{
    return &endpoint->counters;
}

efac_counters *efac_owner_counters(efac_endpoint *endpoint)
{
    return &endpoint->counters;
}

void efac_keep_registrations(efac_endpoint *endpoint, const efac_page_watch *watch)
{
    efac_lock(endpoint);
    EFAC_FOREACH_RAIL (rail, endpoint) {
        rail->registrations.watch = watch;
    }
    efac_unlock(endpoint);
}

void efac_memory_released(efac_endpoint *endpoint, const void *base, size_t size)
{
    EFAC_FOREACH_RAIL (rail, endpoint) {
        efac_mr_cache_note_release(&rail->registrations, base, size);
    }
}
