/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Datagrams: packets outside any connection. A slot needs a peer for its owner, so each datagram
 * has a private one. That peer counts as failed from the start, so that no error marks anything.
 */
#include "core/rdm/base/frame.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/path/rdma.h"

/* Bounds how long one turn keeps the program out, since each post may have to make an AH. */
#define POSTS_PER_TURN 32
#define REFUSALS_MAX 16
#define UNDER_WAY (-1)

typedef struct datagram {
    efac_peer route;
    efac_list link; /* in `queued` or `posted` */
    unsigned rail;
    unsigned refusals;
    int status; /* efac_srd_status, or UNDER_WAY */
    size_t size;
    uint8_t bytes[];
} datagram;

static size_t packet_size(const efac_endpoint *endpoint, size_t size)
{
    return efac_headers_size(endpoint, true) + size;
}

/* Returns EFAC_RAILS_MAX if there is none. */
static unsigned working_rail(const efac_endpoint *endpoint, const efac_address *to, unsigned first)
{
    unsigned count = (unsigned)efac_min(endpoint->rail_count, to->more_rails + 1);
    for (unsigned turn = 0; turn < count; turn++) {
        if (!endpoint->rail[(first + turn) % count].failure) {
            return (first + turn) % count;
        }
    }
    return EFAC_RAILS_MAX;
}

bool efac_send_datagram(efac_endpoint *endpoint, const efac_address *to, unsigned rail,
                        const void *bytes, size_t size)
{
    rail = working_rail(endpoint, to, rail);
    if (rail == EFAC_RAILS_MAX || !(to->capabilities & EFAC_SRD_PRESENT) ||
        packet_size(endpoint, size) > efac_min(to->mtu, endpoint->address.mtu)) {
        return false;
    }
    efac_rail_address remote = efac_address_rail(to, rail);
    efac_srd_destination destination = {
        efac_srd_remote_get(&endpoint->rail[rail].remotes, remote.gid),
        efac_address_qkey(to->incarnation), remote.qpn};
    datagram *made = efac_alloc(sizeof *made + size);
    *made = (datagram){.route = {.obstacles = EFAC_OBSTACLE_FAILED,
                                 .link = EFAC_LINK_SRD,
                                 .srd = destination,
                                 .name = to->name},
                       .rail = rail,
                       .size = size};
    memcpy(made->bytes, bytes, size);
    efac_list_append(&endpoint->ep.datagrams.queued, &made->link);
    return true;
}

static void free_datagram(efac_endpoint *endpoint, datagram *ended)
{
    efac_list_remove(&ended->link);
    efac_srd_remote_put(&endpoint->rail[ended->rail].remotes, ended->route.srd.remote);
    free(ended);
}

static void note_completion(efac_endpoint *endpoint, efac_peer *route, const efac_srd_tx *tx,
                            unsigned status)
{
    (void)endpoint;
    (void)tx;
    EFAC_CONTAINER(route, datagram, route)->status = (int)status;
}

static const efac_rdma_handler completion_handler = {.completed = note_completion};

/* The first may take a control packet's slot, so that a busy rank still answers. */
static bool post_datagram(efac_endpoint *endpoint, datagram *next)
{
    efac_datagrams *datagrams = &endpoint->ep.datagrams;
    efac_srd_rail *rail = &endpoint->rail[next->rail];
    efac_srd_tx *tx =
        datagrams->posted_count < endpoint->path.in_flight_max
            ? efac_srd_tx_get(rail, packet_size(endpoint, next->size), datagrams->posted_count == 0)
            : NULL;
    if (!tx) {
        return false;
    }
    tx->rdma_context = &completion_handler;
    next->status = UNDER_WAY;
    efac_path_post_packet(endpoint, &next->route, next->rail, tx, true,
                          (efac_header){.kind = EFAC_PACKET_DATAGRAM},
                          (efac_body){next->bytes, next->size});
    efac_srd_ring_doorbell(rail);
    efac_list_move_to_end(&datagrams->posted, &next->link);
    datagrams->posted_count++;
    return true;
}

static void post_queued_datagrams(efac_endpoint *endpoint, efac_datagram_report *report)
{
    unsigned posts = 0;
    EFAC_LIST_FOREACH_SAFE (link, &endpoint->ep.datagrams.queued) {
        datagram *next = EFAC_CONTAINER(link, datagram, link);
        efac_srd_rail *rail = &endpoint->rail[next->rail];
        if (rail->failure || !efac_srd_remote_try_connect(&rail->remotes, next->route.srd.remote)) {
            report(next->route.name, rail->failure ? -FI_EIO : -FI_EAGAIN);
            free_datagram(endpoint, next);
        } else if (!post_datagram(endpoint, next) || ++posts == POSTS_PER_TURN) {
            return;
        }
    }
}

static void end_completed_datagrams(efac_endpoint *endpoint, efac_datagram_report *report)
{
    efac_datagrams *datagrams = &endpoint->ep.datagrams;
    EFAC_LIST_FOREACH_SAFE (link, &datagrams->posted) {
        datagram *each = EFAC_CONTAINER(link, datagram, link);
        datagrams->posted_count -= each->status != UNDER_WAY;
        if (each->status == EFAC_SRD_RNR && ++each->refusals < REFUSALS_MAX) {
            efac_list_move_to_end(&datagrams->queued, link);
        } else if (each->status != UNDER_WAY) {
            efac_error ignored;
            report(each->route.name,
                   each->status == EFAC_SRD_OK
                       ? 0
                       : efac_srd_status_explain((unsigned)each->status, false, "", &ignored));
            free_datagram(endpoint, each);
        }
    }
}

bool efac_serve_datagrams(efac_endpoint *endpoint, bool polls, efac_datagram_report *report)
{
    if (polls) {
        efac_poll_and_park(endpoint);
    }
    end_completed_datagrams(endpoint, report);
    post_queued_datagrams(endpoint, report);
    return !efac_list_empty(&endpoint->ep.datagrams.queued) ||
           !efac_list_empty(&endpoint->ep.datagrams.posted);
}

void efac_datagram_arrived(efac_endpoint *endpoint, const efac_packet *packet)
{
    efac_address sender;
    efac_header header;
    memcpy(&sender, packet->bytes, sizeof sender);
    efac_body body = efac_packet_split(packet, &header);
    if (sender.version == EFAC_WIRE_VERSION && endpoint->config.callbacks.datagram_arrived) {
        endpoint->config.callbacks.datagram_arrived(sender.name, body.bytes, body.size);
    }
}

void efac_datagrams_clear(efac_endpoint *endpoint)
{
    EFAC_LIST_FOREACH_SAFE (link, &endpoint->ep.datagrams.queued) {
        free_datagram(endpoint, EFAC_CONTAINER(link, datagram, link));
    }
    EFAC_LIST_FOREACH_SAFE (link, &endpoint->ep.datagrams.posted) {
        free_datagram(endpoint, EFAC_CONTAINER(link, datagram, link));
    }
}
