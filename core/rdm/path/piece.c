/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/endpoint.h"
#include "core/rdm/base/queue.h"
#include "core/rdm/path/rdma.h"

unsigned efac_usable_paths(const efac_multirail *paths, const efac_stripe_order *order)
{
    return order->keys.rails & paths->live & ~(order->in_window ? paths->keys_revoked : 0U);
}

void efac_stripe_mark_finished(efac_endpoint *endpoint, efac_peer *peer, efac_stripe *stripe)
{
    efac_list_move_to_end(&peer->paths->finished_stripes, &stripe->transfer.link);
    efac_schedule(endpoint, peer);
}

void efac_stripes_finish(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_list *finished = &peer->paths->finished_stripes;
    while (!efac_list_empty(finished)) {
        efac_stripe *stripe = EFAC_CONTAINER(efac_list_pop(finished), efac_stripe, transfer.link);
        endpoint->counters.rdma_fallbacks += stripe->status == -FI_EAGAIN;
        stripe->order.done(endpoint, peer, stripe->order.context, stripe->status);
        free(stripe);
    }
}

static void unregister(efac_endpoint *endpoint, const efac_rtx_entry *piece)
{
    if (piece->rdma.mr) {
        efac_mr_release(&endpoint->rail[piece->path].registrations, piece->rdma.mr);
    }
}

void efac_stripe_end_piece(efac_endpoint *endpoint, efac_peer *peer, const efac_rtx_entry *piece,
                           int status)
{
    efac_stripe *stripe = piece->rdma.stripe;
    unregister(endpoint, piece);
    if (status && (stripe->status == 0 || stripe->status == -FI_EAGAIN)) {
        stripe->status = status;
    }
    if (--stripe->pieces == 0) {
        efac_stripe_mark_finished(endpoint, peer, stripe);
    }
}

static void end_and_release(efac_endpoint *endpoint, efac_peer *peer, efac_rtx_entry *piece,
                            int status)
{
    efac_stripe_end_piece(endpoint, peer, piece, status);
    efac_rtx_release(&peer->paths->rtx, piece);
}

static uint8_t *data_of(const efac_rtx_entry *piece)
{
    return piece->rdma.stripe->order.local + piece->rdma.offset;
}

bool efac_stripe_post_piece(efac_endpoint *endpoint, efac_peer *peer, efac_rtx_entry *piece)
{
    const efac_stripe_order *order = &piece->rdma.stripe->order;
    efac_srd_rail *rail = &endpoint->rail[piece->path];
    uint32_t size = piece->rdma.size;
    bool bounces = size <= peer->packet_max;
    if (!bounces && !piece->rdma.mr &&
        !(piece->rdma.mr = efac_mr_acquire(&rail->registrations, data_of(piece), size,
                                           order->writes ? 0 : IBV_ACCESS_LOCAL_WRITE))) {
        end_and_release(endpoint, peer, piece, -FI_EAGAIN);
        return true;
    }
    efac_srd_tx *tx =
        efac_path_reserve(endpoint, peer, piece->path, bounces ? peer->packet_max : 0, false);
    if (!tx) {
        return false;
    }
    tx->rdma_context = piece;
    piece->posted = 1;
    efac_srd_rdma rdma = {efac_srd_rdma_source(tx, piece->rdma.mr, data_of(piece), size),
                          order->remote + piece->rdma.offset, order->keys.of_rail[piece->path]};
    const efac_srd_destination *to = &peer->paths->path[piece->path].to;
    if (!order->writes) {
        efac_srd_post_read(rail, tx, to, &rdma);
        return true;
    }
    if (bounces) {
        memcpy(efac_srd_buffer_bytes(tx->buffer), data_of(piece), size);
    }
    efac_srd_post_write(rail, tx, to, &rdma, NULL);
    return true;
}

/* A piece whose path has failed stays in the journal, for the purge. */
void efac_stripe_piece_completed(efac_endpoint *endpoint, efac_peer *peer, const efac_srd_tx *tx,
                                 unsigned status)
{
    efac_rtx_entry *piece = tx->rdma_context;
    const efac_stripe_order *order = &piece->rdma.stripe->order;
    uint8_t path = efac_path_bit(piece->path);
    if (status == EFAC_SRD_OK) {
        if (!order->writes && tx->buffer) {
            memcpy(data_of(piece), efac_srd_buffer_bytes(tx->buffer), piece->rdma.size);
        }
        end_and_release(endpoint, peer, piece, 0);
    } else if (efac_srd_status_spares_path(status)) {
        bool revoked = order->in_window && status == EFAC_SRD_BAD_REMOTE_ADDRESS;
        peer->paths->keys_revoked |= revoked ? path : 0;
        end_and_release(endpoint, peer, piece, -FI_EAGAIN);
    } else if (order->writes) {
        peer->paths->doubtful |= path;
    }
}

efac_rtx_entry *efac_stripe_replay_piece(efac_endpoint *endpoint, efac_peer *peer,
                                         const efac_rtx_entry *piece)
{
    unsigned usable = efac_usable_paths(peer->paths, &piece->rdma.stripe->order);
    if (!usable) {
        efac_stripe_end_piece(endpoint, peer, piece, -FI_EAGAIN);
        return NULL;
    }
    unregister(endpoint, piece);
    efac_rtx_entry *copy = efac_rtx_entry_copy(piece);
    copy->rdma.mr = NULL;
    copy->path = efac_multirail_take_turn(peer->paths, usable);
    return copy;
}
