/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding the lost sends that no error reveals: they lie in a dead inbox, or await an ACK. */
#include "core/rdm/base/fault.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/path/multirail.h"

typedef struct unread_search {
    efac_endpoint *endpoint;
    efac_peer *peer;
} unread_search;

static void count_if_ours(void *context, const efac_shm_record *record, uint32_t size)
{
    const unread_search *search = context;
    const efac_address *own = &search->endpoint->address;
    efac_packet packet = efac_packet_of(record->bytes, size, record->immediate);
    bool ours = packet.immediate == EFAC_IMMEDIATE_LONG
                    ? size >= sizeof *own && memcmp(packet.bytes, own, sizeof *own) == 0
                    : packet.immediate == search->peer->remote_handle;
    if (ours) {
        efac_lose_packet(search->endpoint, search->peer, &packet, false);
    }
}

/* Writing to the inbox of a rank that has ended succeeds, so only its contents show the loss. */
static void count_unread(efac_endpoint *endpoint, efac_peer *peer)
{
    if (peer->link == EFAC_LINK_SHM && peer->shm.writer &&
        !efac_shm_owner_reads(peer->shm.writer->segment)) {
        efac_shm_visit_unread(peer->shm.writer, count_if_ours, &(unread_search){endpoint, peer});
    }
}

/* Leaves the sends that it finds in place: they are counted for good when the peer is given up. */
void efac_query_losses(efac_endpoint *endpoint, efac_losses *losses)
{
    efac_lock(endpoint);
    efac_losses counted = endpoint->losses;
    endpoint->losses = (efac_losses){0};
    EFAC_FOREACH_PEER (peer, endpoint) {
        if (peer->failure_reported && efac_is_multirail(peer)) {
            efac_multirail_count_unacknowledged(endpoint, peer);
        } else if (peer->failure_reported) {
            count_unread(endpoint, peer);
        }
    }
    *losses = endpoint->losses;
    endpoint->losses = counted;
    efac_unlock(endpoint);
    losses->count += counted.count;
    for (size_t i = 0; i < counted.named && losses->named < EFAC_LOSSES_NAMED; i++) {
        losses->first[losses->named++] = counted.first[i];
    }
}

void efac_count_final_losses(efac_endpoint *endpoint)
{
    EFAC_FOREACH_PEER (peer, endpoint) {
        count_unread(endpoint, peer);
    }
    EFAC_FOREACH_RAIL (rail, endpoint) {
        efac_srd_rail_stop(rail);
        for (efac_srd_tx *tx = NULL; (tx = efac_srd_next_in_flight(rail, tx));) {
            efac_packet packet = efac_packet_in(tx);
            if (!tx->rdma_context && !efac_is_multirail(tx->owner)) {
                efac_lose_packet(endpoint, tx->owner, &packet, true);
            }
        }
    }
    EFAC_LIST_FOREACH (link, &endpoint->working) {
        efac_peer_cancel_sends(endpoint, EFAC_CONTAINER(link, efac_peer_work, all)->peer);
    }
    /* What is still unfinished is one-sided. */
    endpoint->losses.count =
        efac_max(endpoint->losses.count + endpoint->unfinished_sends, endpoint->lost_data);
}
