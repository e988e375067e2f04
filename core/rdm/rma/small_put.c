/* SPDX-License-Identifier: BSD-3-Clause */
/* A put that fits a packet buffer and finds the way clear needs no state beyond its slot. */
#include "core/rdm/path/path.h"
#include "core/rdm/rma/rma.h"

static void completed(efac_endpoint *endpoint, efac_peer *peer, const efac_srd_tx *tx,
                      unsigned status)
{
    efac_rma *rma = tx->rdma_operation;
    if (EFAC_LIKELY(status == EFAC_SRD_OK)) {
        efac_complete_send(endpoint, &rma->request, 0);
        return;
    }
    /* As for any refused write; if the peer has failed, that is found there. */
    endpoint->counters.rdma_fallbacks += !efac_peer_failed(peer);
    efac_rma_start_in_packets(endpoint, peer, efac_rma_op_new(endpoint, rma));
}

static const efac_transfer_methods methods = {.rdma_completed = completed};
static const efac_transfer every_small_put = {.methods = &methods};

bool efac_rma_try_small_put(efac_endpoint *endpoint, efac_peer *peer, efac_rma *rma)
{
    size_t size = rma->request.size;
    efac_rma_range range = efac_rma_range_of(rma);
    if (rma->operation != EFAC_PUT || !(peer->capabilities & EFAC_SRD_WRITE) ||
        peer->obstacles & ~EFAC_OBSTACLE_NO_HANDLE || size == 0 || size > peer->packet_max ||
        !(rma->key.device_access & EFAC_REMOTE_WRITE) || !efac_key_allows(&rma->key, &range) ||
        peer->in_flight >= endpoint->in_flight_max || !peer->srd.remote->ah) {
        return false;
    }
    efac_srd_tx *tx = efac_srd_tx_get(endpoint->rail, peer->packet_max, false);
    if (!tx) {
        return false;
    }
    if (!tx->buffer) {
        __builtin_unreachable(); /* a whole packet is never inline */
    }
    tx->rdma_context = (void *)&every_small_put;
    tx->rdma_operation = rma;
    efac_note_posted(peer, tx);
    efac_copy(efac_srd_buffer_bytes(tx->buffer), rma->request.buffer, size);
    efac_srd_rdma write = {{tx->buffer->memory.addr, (uint32_t)size, tx->buffer->memory.lkey},
                           rma->address,
                           rma->key.device.of_rail[0]};
    efac_srd_post_write(endpoint->rail, tx, &peer->srd, &write, NULL);
    return true;
}
