/* SPDX-License-Identifier: BSD-3-Clause */
/* Acting on a packet whose sender is known and whose turn has come. */
#ifndef EFAC_RDM_DISPATCH_H
#define EFAC_RDM_DISPATCH_H

#include "core/rdm/inbound.h"

EFAC_COLD void efac_drop_malformed(efac_endpoint *endpoint);
void efac_dispatch(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                   efac_body body);

EFAC_INLINE bool efac_envelope_is_valid(efac_envelope envelope)
{
    return envelope.rank >= 0 && envelope.tag != EFAC_ANY_TAG;
}

/* The common case: the oldest receive wants this whole message. Returns its queue, or NULL. */
EFAC_INLINE const efac_match_queue *efac_deliver_to_head(efac_endpoint *endpoint,
                                                         const efac_peer *peer,
                                                         efac_envelope envelope, efac_body data)
{
    size_t number = efac_match_queue_number(envelope.context, envelope.tag);
    efac_match_queue *queue = efac_match_existing_queue(&endpoint->matcher, number);
    if (EFAC_UNLIKELY(!queue || !efac_envelope_is_valid(envelope) ||
                      efac_av_is_implicit(&peer->entry))) {
        return NULL;
    }
    efac_request *request = efac_match_take_head(queue, envelope.rank, envelope.tag);
    if (!request) {
        return NULL;
    }
    efac_count_arrival(endpoint, peer);
    efac_deliver_whole(endpoint, request, envelope.rank, envelope.tag, data);
    return queue;
}

EFAC_INLINE efac_envelope efac_envelope_of(const efac_header *header)
{
    return (efac_envelope){.context = efac_header_upper(header),
                           .rank = header->envelope.rank,
                           .tag = header->envelope.tag};
}

#endif
