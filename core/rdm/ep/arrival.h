/* SPDX-License-Identifier: BSD-3-Clause */
/* From a packet on either link to its sender, and to its place in that sender's order. */
#ifndef EFAC_RDM_EP_ARRIVAL_H
#define EFAC_RDM_EP_ARRIVAL_H

#include "core/rdm/base/frame.h"
#include "core/rdm/tag/rx_op.h"

void efac_arrive_without_handle(efac_endpoint *endpoint, unsigned rail, const efac_packet *packet);
/* `bytes` starts with the header. `peer` is NULL if its handle was stale. */
void efac_arrive_from(efac_endpoint *endpoint, unsigned rail, efac_peer *peer, const uint8_t *bytes,
                      size_t size);

/*
 * Every packet comes in here. Nothing in it is trusted, and its bytes are not needed afterwards.
 * Returns true if it completed the last receive that was posted in its context, or a send or
 * receive of several packets. `several_rails` is a constant; if false, no peer is multirail.
 */
EFAC_INLINE bool efac_arrive_on(efac_endpoint *endpoint, unsigned rail, const uint8_t *bytes,
                                uint32_t size, uint32_t immediate, bool several_rails)
{
    endpoint->counters.receive_completions++;
    if (EFAC_UNLIKELY(immediate & EFAC_IMMEDIATE_HEADERLESS || immediate == EFAC_IMMEDIATE_LONG ||
                      size < sizeof(efac_header))) {
        efac_packet packet = efac_packet_of(bytes, size, immediate);
        efac_arrive_without_handle(endpoint, rail, &packet);
        return false;
    }
    endpoint->counters.peer_lookups++;
    efac_peer *peer = efac_peer_of(efac_peer_map_resolve(&endpoint->av.peers, immediate));
    efac_header header;
    memcpy(&header, bytes, sizeof header);
    if (EFAC_LIKELY(peer && !several_rails && efac_header_type(&header) == EFAC_PACKET_EAGER &&
                    header.sequence == peer->receive_sequence && !peer->has_early_packets)) {
        efac_body body = {bytes + sizeof header, size - sizeof header};
        const efac_match_queue *queue =
            efac_deliver_to_head(endpoint, peer, efac_envelope_of(&header), body);
        if (queue) {
            peer->receive_sequence++;
            return efac_list_empty(&queue->posted);
        }
    }
    efac_list **completed_end = endpoint->completed_end;
    efac_arrive_from(endpoint, rail, peer, bytes, size);
    return endpoint->completed_end != completed_end &&
           efac_header_type(&header) != EFAC_PACKET_EAGER;
}

/* For a packet in shared memory. */
EFAC_INLINE bool efac_arrive(efac_endpoint *endpoint, const uint8_t *bytes, uint32_t size,
                             uint32_t immediate)
{
    return efac_arrive_on(endpoint, 0, bytes, size, immediate, false);
}

#endif
