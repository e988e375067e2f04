/* SPDX-License-Identifier: BSD-3-Clause */
/* One path's share of an RDMA: registering it, posting it, and what its completions mean. */
#include "core/rdm/path/rdma.h"

void efac_piece_init(const efac_endpoint *endpoint, efac_piece *piece, efac_rdma *rdma,
                     unsigned rail, size_t offset, size_t size)
{
    size_t requests = efac_divide_up(size, endpoint->rail[rail].device.max_rdma_size);
    *piece = (efac_piece){.rdma = rdma,
                          .offset = offset,
                          .size = size,
                          .unposted = (uint32_t)efac_max(requests, 1),
                          .rail = (uint8_t)rail};
    rdma->pieces++;
}

efac_rtx_entry *efac_piece_new_entry(efac_endpoint *endpoint, efac_peer *peer, efac_rdma *rdma,
                                     unsigned rail, size_t offset, size_t size)
{
    efac_rtx_entry *entry = efac_rtx_entry_new(&peer->multirail->rtx, EFAC_RTX_RDMA, 0);
    entry->path = (uint8_t)rail;
    efac_piece_init(endpoint, &entry->piece, rdma, rail, offset, size);
    return entry;
}

bool efac_piece_end(efac_endpoint *endpoint, efac_piece *piece, int code)
{
    efac_rdma *rdma = piece->rdma;
    if (piece->mr) {
        efac_mr_release(&endpoint->rail[piece->rail].registrations, piece->mr);
    }
    if (code == 0 && piece->status != EFAC_SRD_OK) {
        code = piece->status == EFAC_SRD_RNR ? -FI_EBUSY : -FI_EAGAIN;
    }
    if (code && (rdma->status == 0 || rdma->status == -FI_EAGAIN || rdma->status == -FI_EBUSY)) {
        rdma->status = code;
    }
    assert(rdma->pieces > 0);
    return --rdma->pieces == 0;
}

efac_rtx_entry *efac_piece_replay(efac_endpoint *endpoint, efac_peer *peer, efac_piece *piece)
{
    unsigned usable = efac_rdma_usable_paths(peer, &piece->rdma->order);
    efac_rtx_entry *replay =
        usable ? efac_piece_new_entry(endpoint, peer, piece->rdma,
                                      efac_multirail_take_turn(peer->multirail, usable),
                                      piece->offset, piece->size)
               : NULL;
    piece->status = EFAC_SRD_OK; /* the path failed, and not the operation */
    if (efac_piece_end(endpoint, piece, replay ? 0 : -FI_EAGAIN)) {
        efac_rdma_finish_later(endpoint, peer, piece->rdma);
    }
    return replay;
}

void efac_rdma_finish(efac_endpoint *endpoint, efac_peer *peer, efac_rdma *rdma)
{
    assert(rdma->pieces == 0);
    efac_list_detach(&rdma->transfer.link);
    int status = rdma->status;
    if (status != 0 && status != -FI_ECANCELED && efac_peer_failed(peer)) {
        status = peer->failure;
    } else if (status == -FI_EBUSY) {
        rdma->status = 0;
        endpoint->counters.rnr_retries++;
        efac_back_off(endpoint, peer);
        efac_queue_transfer(endpoint, peer, &rdma->transfer, rdma->transfer.methods);
        return;
    }
    endpoint->counters.rdma_fallbacks += status == -FI_EAGAIN;
    rdma->order.done(endpoint, peer, rdma->order.context, status);
    efac_pool_put(&endpoint->path.rdmas, rdma);
}

/* At the head of the queue, where no stalled transfer can hold it up. */
void efac_rdma_finish_later(efac_endpoint *endpoint, efac_peer *peer, efac_rdma *rdma)
{
    assert(rdma->status != 0 && efac_list_empty(&rdma->transfer.link));
    efac_schedule(endpoint, peer);
    efac_list_append(peer->work->transfers.next, &rdma->transfer.link);
}

/* A piece whose path has failed stays in the retransmit queue, for the purge. */
static bool awaits_purge(const efac_peer *peer, const efac_piece *piece)
{
    return efac_is_multirail(peer) && piece->status != EFAC_SRD_OK &&
           !efac_srd_status_spares_path(piece->status);
}

static void note_error(efac_peer *peer, efac_piece *piece, unsigned status)
{
    const efac_rdma_order *order = &piece->rdma->order;
    piece->unposted = 0;
    if (!awaits_purge(peer, piece)) {
        piece->status = (uint8_t)status;
    }
    if (awaits_purge(peer, piece) && order->writes) {
        peer->multirail->doubtful |= efac_path_bit(piece->rail);
    } else if (efac_is_multirail(peer) && order->in_window &&
               status == EFAC_SRD_BAD_REMOTE_ADDRESS) {
        peer->multirail->keys_revoked |= efac_path_bit(piece->rail);
    }
}

static void piece_completed(efac_endpoint *endpoint, efac_peer *peer, const efac_srd_tx *tx,
                            unsigned status)
{
    efac_piece *piece = tx->rdma_operation;
    efac_rdma *rdma = piece->rdma;
    assert(piece->in_flight > 0);
    piece->in_flight--;
    if (status != EFAC_SRD_OK) {
        note_error(peer, piece, status);
    } else if (!piece->mr && !rdma->order.writes) {
        efac_copy(rdma->order.local + piece->offset, efac_srd_buffer_bytes(tx->buffer),
                  piece->size);
    }
    if (!efac_piece_is_over(piece) || awaits_purge(peer, piece)) {
        return;
    }
    bool was_last = efac_piece_end(endpoint, piece, 0);
    if (efac_is_multirail(peer)) {
        efac_rtx_release(&peer->multirail->rtx, EFAC_CONTAINER(piece, efac_rtx_entry, piece));
    }
    if (was_last) {
        efac_rdma_finish(endpoint, peer, rdma);
    }
}

static void post_request(efac_endpoint *endpoint, efac_peer *peer, efac_piece *piece,
                         efac_srd_tx *tx)
{
    static const efac_rdma_handler handler = {piece_completed};
    const efac_rdma_order *order = &piece->rdma->order;
    efac_srd_rail *rail = &endpoint->rail[piece->rail];
    size_t offset = piece->offset + piece->posted;
    uint32_t size = (uint32_t)efac_min(piece->size - piece->posted, rail->device.max_rdma_size);
    const void *data = (const void *)((uintptr_t)order->local + offset);
    efac_srd_rdma request = {efac_srd_rdma_source(tx, piece->mr, data, size),
                             order->remote + offset, order->keys.of_rail[piece->rail]};
    const efac_srd_destination *to = efac_path_use(peer, efac_path_of(peer, piece->rail), tx);
    tx->rdma_context = &handler;
    tx->rdma_operation = piece;
    piece->posted += size;
    piece->unposted--;
    piece->in_flight++;
    if (!order->writes) {
        efac_srd_post_read(rail, tx, to, &request);
        return;
    }
    if (!piece->mr) {
        efac_copy(efac_srd_buffer_bytes(tx->buffer), data, size);
    }
    efac_srd_post_write(rail, tx, to, &request, order->cq_data);
}

/* A small put or get is copied through a packet buffer, which is cheaper than a cache look-up. */
static bool needs_registration(const efac_peer *peer, const efac_piece *piece)
{
    return !piece->mr &&
           (!piece->rdma->order.in_window || piece->size > peer->packet_max || piece->unposted > 1);
}

bool efac_piece_post(efac_endpoint *endpoint, efac_peer *peer, efac_piece *piece)
{
    const efac_rdma_order *order = &piece->rdma->order;
    if (piece->unposted > 0 && needs_registration(peer, piece)) {
        size_t lead = piece->offset == 0 ? order->lead : 0;
        piece->mr = efac_mr_acquire(&endpoint->rail[piece->rail].registrations,
                                    order->local + piece->offset - lead, lead + piece->size,
                                    order->writes ? 0 : IBV_ACCESS_LOCAL_WRITE);
        if (!piece->mr) {
            note_error(peer, piece, EFAC_SRD_BAD_LOCAL_KEY);
        }
    }
    while (piece->unposted > 0) {
        efac_srd_tx *tx =
            efac_path_reserve(endpoint, peer, piece->rail, piece->mr ? 0 : peer->packet_max, false);
        if (!tx) {
            return false;
        }
        post_request(endpoint, peer, piece, tx);
    }
    return true;
}
