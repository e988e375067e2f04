/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/queue.h"

#include "core/rdm/base/endpoint.h"

void efac_schedule(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_work *work = efac_peer_work_of(endpoint, peer);
    if (!work->is_due) {
        work->is_due = true;
        efac_list_move_to_end(&endpoint->due, &work->waiting);
        endpoint->has_waiting = true;
    }
}

void efac_schedule_stalled(efac_endpoint *endpoint)
{
    for (efac_list *list = endpoint->stalled; list < endpoint->stalled + EFAC_STALLS; list++) {
        while (!efac_list_empty(list)) {
            efac_schedule(endpoint, EFAC_CONTAINER(list->next, efac_peer_work, waiting)->peer);
        }
    }
}

void efac_unschedule(efac_peer_work *work)
{
    work->is_due = false;
    efac_list_detach(&work->waiting);
}

efac_packet_copy *efac_packet_copy_new(efac_endpoint *endpoint, size_t size)
{
    efac_packet_copy *copy = efac_block_get(&endpoint->blocks, sizeof *copy + size);
    copy->size = (uint32_t)size;
    return copy;
}

void efac_packet_copy_free(efac_endpoint *endpoint, efac_packet_copy *copy)
{
    efac_block_put(&endpoint->blocks, copy, sizeof *copy + copy->size);
}

uint8_t *efac_queue_packet(efac_endpoint *endpoint, efac_peer *peer, unsigned rail, size_t size,
                           uint32_t immediate)
{
    efac_packet_copy *copy = efac_packet_copy_new(endpoint, size);
    copy->immediate = immediate;
    copy->rail = rail;
    efac_schedule(endpoint, peer);
    efac_list_append(&peer->work->packets, &copy->op.link);
    return copy->bytes;
}

void efac_dequeue_packet(efac_endpoint *endpoint, efac_packet_copy *copy)
{
    efac_list_remove(&copy->op.link);
    efac_packet_copy_free(endpoint, copy);
}

/* Returns the link in front of which a new transfer goes. */
static efac_list *place_in(efac_list *transfers, const efac_transfer_methods *methods)
{
    efac_list *place = methods->needs_no_room ? transfers->next : transfers;
    while (place != transfers &&
           EFAC_CONTAINER(place, efac_transfer, link)->methods->needs_no_room) {
        place = place->next;
    }
    return place;
}

void efac_queue_transfer(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                         const efac_transfer_methods *methods)
{
    efac_schedule(endpoint, peer);
    transfer->methods = methods;
    efac_list_append(place_in(&peer->work->transfers, methods), &transfer->link);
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
