/* SPDX-License-Identifier: BSD-3-Clause */
/* The sizes of a packet's parts, and conversions between headers and envelopes. */
#ifndef EFAC_RDM_BASE_FRAME_H
#define EFAC_RDM_BASE_FRAME_H

#include "core/rdm/base/endpoint.h"

static inline bool efac_needs_conn_header(const efac_peer *peer)
{
    return peer->obstacles & EFAC_OBSTACLE_NO_HANDLE;
}

static inline size_t efac_headers_size(const efac_endpoint *endpoint, bool has_conn_header)
{
    return (has_conn_header ? efac_conn_header_size(endpoint->address.more_rails) : 0) +
           sizeof(efac_header);
}

static inline size_t efac_body_max(const efac_endpoint *endpoint, const efac_peer *peer)
{
    return peer->packet_max - efac_headers_size(endpoint, efac_needs_conn_header(peer));
}

/* Writes the headers that precede `body`. */
static inline void efac_write_headers(const efac_endpoint *endpoint, const efac_peer *peer,
                                      bool has_conn_header, const efac_header *header,
                                      uint8_t *body)
{
    memcpy(body - sizeof *header, header, sizeof *header);
    if (has_conn_header) {
        uint8_t *to = body - efac_headers_size(endpoint, true);
        efac_conn_header conn_header = {endpoint->address, peer->entry.handle, 0};
        memcpy(to, &conn_header, sizeof conn_header);
        memcpy(to + sizeof conn_header, endpoint->more_rails,
               endpoint->address.more_rails * sizeof endpoint->more_rails[0]);
    }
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

/* Takes the next message off the body of a BATCH. Returns false if no whole one is left. */
static inline bool efac_batch_take(efac_body *batch, efac_envelope *envelope, efac_body *data)
{
    efac_body rest = *batch;
    efac_batch_entry entry;
    if (!efac_body_take(&rest, &entry, sizeof entry)) {
        return false;
    }
    *data = (efac_body){rest.bytes, entry.context_and_size % (1U << EFAC_BATCH_SIZE_BITS)};
    *envelope = (efac_envelope){.context = entry.context_and_size >> EFAC_BATCH_SIZE_BITS,
                                .rank = entry.rank,
                                .tag = entry.tag};
    if (data->size > rest.size) {
        return false;
    }
    *batch = (efac_body){rest.bytes + data->size, rest.size - data->size};
    return true;
}

static inline efac_packet efac_packet_in(efac_srd_tx *tx)
{
    return efac_packet_of(efac_srd_tx_bytes(tx), tx->size, tx->immediate);
}

/* A writedata is headerless whatever its immediate, and has no bytes: they are in place. */
EFAC_INLINE efac_packet efac_packet_received(const efac_srd_completion *completion)
{
    if (EFAC_UNLIKELY(completion->event == EFAC_SRD_WRITTEN)) {
        return (efac_packet){
            .size = completion->size, .immediate = completion->immediate, .headerless = true};
    }
    return efac_packet_of(efac_srd_buffer_bytes(completion->context), completion->size,
                          completion->immediate);
}

#endif
