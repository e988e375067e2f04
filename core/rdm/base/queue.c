/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/queue.h"

#include "core/rdm/base/endpoint.h"
#include "core/util/clock.h"

#define BACKOFF_FIRST_US 8

#define BACKOFF_MAX_US 1024

void efac_schedule(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_work *work = efac_peer_work_of(endpoint, peer);
    if (efac_list_empty(&work->waiting)) {
        efac_list_append(&endpoint->waiting, &work->waiting);
    }
}

void efac_back_off(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_work *work = efac_peer_work_of(endpoint, peer);
    if (work->resume_at_us == 0) {
        work->backoff_us =
            efac_min(efac_max(2 * work->backoff_us, BACKOFF_FIRST_US), BACKOFF_MAX_US);
        work->resume_at_us = efac_now_us() + work->backoff_us;
    }
    peer->obstacles |= EFAC_OBSTACLE_BACKING_OFF;
}

void efac_end_back_off(efac_peer *peer)
{
    if (peer->work->resume_at_us == 0) {
        peer->work->backoff_us = 0;
        peer->obstacles &= ~EFAC_OBSTACLE_BACKING_OFF;
    }
}

/* After a pause one packet goes alone, so that a peer that still sleeps costs one retry. */
bool efac_pause_is_over(efac_peer *peer)
{
    efac_peer_work *work = peer->work;
    if (work->resume_at_us != 0 && efac_now_us() < work->resume_at_us) {
        return false;
    }
    work->resume_at_us = 0;
    return peer->in_flight == 0;
}

efac_packet_copy *efac_packet_copy_new(size_t size)
{
    efac_packet_copy *copy = efac_alloc(sizeof *copy + size);
    copy->size = (uint32_t)size;
    return copy;
}

efac_packet_copy *efac_packet_copy_of(efac_srd_tx *tx)
{
    efac_packet_copy *copy = efac_packet_copy_new(tx->size);
    copy->immediate = tx->immediate;
    memcpy(copy->bytes, efac_srd_tx_bytes(tx), tx->size);
    return copy;
}

void efac_queue_packet(efac_endpoint *endpoint, efac_peer *peer, efac_packet_copy *copy)
{
    efac_schedule(endpoint, peer);
    efac_list_append(&peer->work->packets, &copy->link);
}

void efac_queue_transfer(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                         const efac_transfer_methods *methods)
{
    efac_schedule(endpoint, peer);
    transfer->methods = methods;
    efac_list_append(&peer->work->transfers, &transfer->link);
}

void efac_start_transfer(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                         const efac_transfer_methods *methods)
{
    efac_list *transfers = &efac_peer_work_of(endpoint, peer)->transfers;
    bool first = efac_list_empty(transfers);
    transfer->methods = methods;
    efac_list_append(transfers, &transfer->link);
    if (first && !(peer->obstacles & EFAC_OBSTACLE_RESETTING)) {
        methods->advance(endpoint, peer, transfer);
    }
    if (!efac_list_empty(transfers)) {
        efac_schedule(endpoint, peer);
    }
}

void efac_fail_transfers(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->transfers) {
        efac_transfer *transfer = EFAC_CONTAINER(link, efac_transfer, link);
        if (transfer->methods->fail) {
            transfer->methods->fail(endpoint, peer, transfer, code);
        }
    }
}
