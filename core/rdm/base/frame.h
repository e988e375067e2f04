/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_RDM_BASE_FRAME_H
#define EFAC_RDM_BASE_FRAME_H

#include "core/rdm/base/endpoint.h"

/* Writes a packet as it is, and its immediate, into a slot of efac_framed_size. */
void efac_frame(const efac_endpoint *endpoint, const efac_peer *peer, efac_srd_tx *tx,
                bool has_conn_header, efac_header header, efac_body body);

static inline size_t efac_framed_size(const efac_endpoint *endpoint, bool has_conn_header,
                                      size_t body_size)
{
    size_t conn_header = has_conn_header ? efac_conn_header_size(endpoint->address.more_rails) : 0;
    return conn_header + sizeof(efac_header) + body_size;
}

static inline size_t efac_headers_size(const efac_endpoint *endpoint, const efac_peer *peer)
{
    return efac_framed_size(endpoint, peer->obstacles & EFAC_OBSTACLE_NO_HANDLE, 0);
}

static inline size_t efac_body_max(const efac_endpoint *endpoint, const efac_peer *peer)
{
    return peer->packet_max - efac_headers_size(endpoint, peer);
}

EFAC_INLINE efac_envelope efac_envelope_of(const efac_header *header)
{
    return (efac_envelope){.context = efac_header_upper(header),
                           .rank = header->envelope.rank,
                           .tag = header->envelope.tag};
}

EFAC_INLINE efac_header efac_envelope_header(efac_packet_type type, efac_envelope envelope)
{
    return (efac_header){.kind = efac_kind(type, envelope.context),
                         .envelope = {envelope.rank, envelope.tag}};
}

EFAC_INLINE bool efac_envelope_is_valid(efac_envelope envelope)
{
    return envelope.rank >= 0 && envelope.tag != EFAC_ANY_TAG;
}

static inline efac_packet efac_packet_in(efac_srd_tx *tx)
{
    return efac_packet_of(efac_srd_tx_bytes(tx), tx->size, tx->immediate);
}

/* A writedata is headerless whatever its immediate, and has no bytes: they went to their place. */
EFAC_INLINE efac_packet efac_packet_received(const efac_srd_completion *completion)
{
    if (EFAC_UNLIKELY(completion->event == EFAC_SRD_WRITTEN)) {
        return (efac_packet){
            .size = completion->size, .immediate = completion->immediate, .headerless = true};
    }
    return efac_packet_of(efac_srd_buffer_bytes(completion->context), completion->size,
                          completion->immediate);
}

/* Room on a link. It must be committed before anything else is sent. */
typedef struct efac_outgoing {
    uint8_t *bytes; /* where the caller writes */
    void *slot;
    size_t size;
} efac_outgoing;
void efac_write_conn_header(const efac_endpoint *endpoint, const efac_peer *peer, uint8_t *to);

#endif
