/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/path/rdma.h"

#include "core/rdm/base/queue.h"
#include "core/rdm/path/multirail.h"

/* Below this, a second work request and registration cost more than a second NIC saves. */
#define SPLIT_SIZE_MIN (64 * EFAC_KIB)

static void add_pieces(efac_endpoint *endpoint, efac_peer *peer, efac_stripe *stripe, uint8_t path,
                       size_t offset, size_t end)
{
    while (offset < end) {
        efac_rtx_entry *piece = efac_rtx_entry_new(EFAC_RTX_RDMA, 0);
        piece->path = path;
        piece->rdma.stripe = stripe;
        piece->rdma.offset = offset;
        piece->rdma.size = (uint32_t)efac_min(end - offset, endpoint->max_rdma_size);
        offset += piece->rdma.size;
        stripe->pieces++;
        efac_rtx_append(&peer->paths->rtx, piece);
    }
}

/* A large stripe starts on the same path each time, so that its registrations are found again. */
static void cut(efac_endpoint *endpoint, efac_peer *peer, efac_stripe *stripe, unsigned usable)
{
    size_t size = stripe->order.size;
    if (size < SPLIT_SIZE_MIN) {
        add_pieces(endpoint, peer, stripe, efac_multirail_take_turn(peer->paths, usable), 0, size);
        return;
    }
    size_t share =
        efac_align_up(efac_divide_up(size, (size_t)__builtin_popcount(usable)), EFAC_CACHE_LINE);
    for (size_t offset = 0; usable; usable &= usable - 1, offset += share) {
        add_pieces(endpoint, peer, stripe, (uint8_t)__builtin_ctz(usable), offset,
                   efac_min(offset + share, size));
    }
}

static void fail(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer, int code)
{
    stripe_of(transfer)->status = code;
    efac_stripe_mark_finished(endpoint, peer, stripe_of(transfer));
}

/* Waiting its turn keeps the journal as short as the send queues. */
static void advance(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer)
{
    efac_stripe *stripe = stripe_of(transfer);
    if (!efac_rtx_is_posted(&peer->paths->rtx) || efac_peer_failed(peer)) {
        return;
    }
    unsigned usable = efac_usable_paths(peer->paths, &stripe->order);
    if (!usable) {
        fail(endpoint, peer, transfer, -FI_EAGAIN);
        return;
    }
    efac_list_detach(&transfer->link);
    cut(endpoint, peer, stripe, usable);
    efac_multirail_advance(endpoint, peer);
}

bool efac_stripe_start(efac_endpoint *endpoint, efac_peer *peer, const efac_stripe_order *order)
{
    static const efac_transfer_methods methods = {.advance = advance, .fail = fail};
    if (!efac_usable_paths(peer->paths, order)) {
        return false;
    }
    efac_stripe *stripe = efac_alloc(sizeof *stripe);
    *stripe = (efac_stripe){.order = *order};
    efac_start_transfer(endpoint, peer, &stripe->transfer, &methods);
    return true;
}
