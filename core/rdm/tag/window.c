/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/tag/window.h"

#include "core/rdm/link/link.h"

/* Windows may take this share of the posted receives; the rest are for eager messages. */
#define RECEIVES_DIVISOR 2
/*
 * The senders divide this share of that evenly: 256 packets of 2,048 receives, which is over 100 us
 * of a 100 Gb/s wire. The remainder covers windows that were granted while senders were fewer.
 */
#define SHARED_DIVISOR 4
#define WINDOW_MIN 4
/* A message gets a further CTS when this share of the window is free. */
#define REGRANT_DIVISOR 4

typedef struct efac_window {
    efac_list ungranted; /* the messages that need a further CTS, by transfer.link */
    size_t messages;
    size_t awaited; /* packets that have been granted and have not landed */
} efac_window;

static size_t unit_of(const efac_rx_op *rx_op)
{
    return efac_grant_unit(rx_op->peer, rx_op->phase == EFAC_RX_STREAMING);
}

size_t efac_receive_buffer_count(const efac_endpoint *endpoint)
{
    size_t receives = 0;
    EFAC_FOREACH_RAIL (rail, endpoint) {
        receives += rail->receive_buffers.count;
    }
    return receives;
}

/* The size that a sender's window should have now; at least 1. */
static size_t fair_size(const efac_endpoint *endpoint, const efac_window *window)
{
    const efac_windows *all = &endpoint->tag.windows;
    size_t total = efac_receive_buffer_count(endpoint) / RECEIVES_DIVISOR;
    size_t left_by_others = total - efac_min(all->awaited - window->awaited, total);
    size_t share = efac_max(total / SHARED_DIVISOR / all->senders, WINDOW_MIN);
    return efac_max(efac_min(share, left_by_others), 1);
}

static void grant_packets(efac_endpoint *endpoint, efac_rx_op *rx_op, size_t packets)
{
    rx_op->granted += (uint32_t)packets;
    rx_op->awaited += (uint32_t)packets;
    rx_op->peer->work->window->awaited += packets;
    endpoint->tag.windows.awaited += packets;
    efac_cts cts = {.size = rx_op->expected,
                    .stream = rx_op->phase == EFAC_RX_STREAMING ? rx_op->stream.immediate : 0,
                    .granted = rx_op->granted};
    efac_send_reply(endpoint, rx_op->peer, EFAC_PACKET_CTS, rx_op->id, &cts, sizeof cts);
}

static void fill_window(efac_endpoint *endpoint, efac_window *window)
{
    size_t size = fair_size(endpoint, window);
    while (!efac_list_empty(&window->ungranted) && window->awaited < size) {
        efac_rx_op *rx_op = EFAC_CONTAINER(window->ungranted.next, efac_rx_op, transfer.link);
        size_t wanted = efac_divide_up(efac_rx_tail_size(rx_op), unit_of(rx_op)) - rx_op->granted;
        size_t room = size - window->awaited;
        if (wanted <= room) {
            efac_list_detach(&rx_op->transfer.link);
        } else if (room < size / REGRANT_DIVISOR) {
            return;
        }
        grant_packets(endpoint, rx_op, efac_min(wanted, room));
    }
}

static void release_packets(efac_endpoint *endpoint, efac_rx_op *rx_op, size_t packets)
{
    rx_op->awaited -= (uint32_t)packets;
    rx_op->peer->work->window->awaited -= packets;
    endpoint->tag.windows.awaited -= packets;
}

void efac_window_join(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    efac_peer_work *work = rx_op->peer->work;
    if (!work->window) {
        work->window = efac_block_get(&endpoint->blocks, sizeof *work->window);
        *work->window = (efac_window){0};
        efac_list_init(&work->window->ungranted);
        endpoint->tag.windows.senders++;
    }
    rx_op->in_window = true;
    work->window->messages++;
    efac_list_append(&work->window->ungranted, &rx_op->transfer.link);
    fill_window(endpoint, work->window);
}

void efac_window_advance(efac_endpoint *endpoint, efac_rx_op *rx_op)
{
    size_t landed =
        efac_min((rx_op->arrived - rx_op->head_arrived) / unit_of(rx_op), rx_op->granted);
    release_packets(endpoint, rx_op, landed - (rx_op->granted - rx_op->awaited));
    fill_window(endpoint, rx_op->peer->work->window);
}

void efac_window_leave(efac_endpoint *endpoint, efac_rx_op *rx_op, int status)
{
    efac_peer_work *work = rx_op->peer->work;
    release_packets(endpoint, rx_op, rx_op->awaited);
    rx_op->in_window = false;
    efac_list_detach(&rx_op->transfer.link);
    if (--work->window->messages == 0) {
        efac_block_put(&endpoint->blocks, work->window, sizeof *work->window);
        work->window = NULL;
        endpoint->tag.windows.senders--;
    } else if (status == 0) {
        fill_window(endpoint, work->window);
    }
}
