/* SPDX-License-Identifier: BSD-3-Clause */
/* Starting an RDMA, and cutting it into pieces when its turn comes. */
#include "core/rdm/path/rdma.h"

#include "core/rdm/path/multirail.h"

/* Below this, a second work request and registration cost more than a second NIC saves. */
#define SPLIT_SIZE_MIN (64 * EFAC_KIB)

static void post_whole(efac_endpoint *endpoint, efac_peer *peer, efac_rdma *rdma)
{
    if (rdma->pieces == 0) {
        efac_piece_init(endpoint, &rdma->whole, rdma, 0, 0, rdma->order.size);
    }
    if (!efac_piece_post(endpoint, peer, &rdma->whole)) {
        return;
    }
    efac_list_detach(&rdma->transfer.link);
    if (efac_piece_is_over(&rdma->whole) && efac_piece_end(endpoint, &rdma->whole, 0)) {
        efac_rdma_finish(endpoint, peer, rdma);
    }
}

/* A large operation is cut alike each time, so that its registrations are found again. */
static void cut_into_pieces(efac_endpoint *endpoint, efac_peer *peer, efac_rdma *rdma,
                            unsigned paths)
{
    size_t size = rdma->order.size;
    if (size < SPLIT_SIZE_MIN) {
        paths = efac_path_bit(efac_multirail_take_turn(peer->multirail, paths));
    }
    size_t share =
        efac_align_up(efac_divide_up(size, (size_t)__builtin_popcount(paths)), EFAC_CACHE_LINE);
    for (size_t offset = 0; offset < size; paths &= paths - 1, offset += share) {
        efac_rtx_append(&peer->multirail->rtx,
                        efac_piece_new_entry(endpoint, peer, rdma, (unsigned)__builtin_ctz(paths),
                                             offset, efac_min(share, size - offset)));
    }
}

/* Waiting for what is ahead keeps the retransmit queue as short as the send queues. */
static void post_striped(efac_endpoint *endpoint, efac_peer *peer, efac_rdma *rdma)
{
    if (!efac_rtx_is_posted(&peer->multirail->rtx)) {
        return;
    }
    unsigned usable = efac_rdma_usable_paths(peer, &rdma->order);
    if (!usable) {
        rdma->status = -FI_EAGAIN;
        efac_rdma_finish(endpoint, peer, rdma);
        return;
    }
    efac_list_detach(&rdma->transfer.link);
    cut_into_pieces(endpoint, peer, rdma, usable);
    efac_multirail_advance(endpoint, peer);
}

static void advance_rdma(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_rdma *rdma = EFAC_CONTAINER(transfer, efac_rdma, transfer);
    efac_rdma_order *order = &rdma->order;
    if (rdma->status != 0) {
        efac_rdma_finish(endpoint, peer, rdma); /* for efac_rdma_finish_later */
    } else if (!efac_peer_failed(peer) &&
               (!order->prepare || order->prepare(endpoint, peer, order))) {
        order->prepare = NULL;
        (efac_is_multirail(peer) ? post_striped : post_whole)(endpoint, peer, rdma);
    }
}

/* While the device has the buffer, the last completion finishes the operation. */
static void fail_rdma(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer, int code)
{
    efac_rdma *rdma = EFAC_CONTAINER(transfer, efac_rdma, transfer);
    efac_list_detach(&transfer->link);
    rdma->status = code;
    rdma->whole.unposted = 0;
    if (rdma->pieces == 0 ||
        (efac_piece_is_over(&rdma->whole) && efac_piece_end(endpoint, &rdma->whole, code))) {
        efac_rdma_finish(endpoint, peer, rdma);
    }
}

bool efac_rdma_start(efac_endpoint *endpoint, efac_peer *peer, const efac_rdma_order *order)
{
    static const efac_transfer_methods methods = {.advance = advance_rdma, .fail = fail_rdma};
    if (!efac_rdma_usable_paths(peer, order) || (order->size == 0 && efac_is_multirail(peer))) {
        return false;
    }
    efac_rdma *rdma = efac_pool_get(&endpoint->path.rdmas);
    rdma->order = *order;
    rdma->pieces = 0;
    rdma->status = 0;
    efac_start_transfer(endpoint, peer, &rdma->transfer, &methods);
    return true;
}
