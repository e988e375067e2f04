/* SPDX-License-Identifier: BSD-3-Clause */
/* A window's peers, and sending them messages. */
#include "ompi/mca/osc/efa/osc_efa.h"

#include "core/util/copy.h"

#include <search.h>

static ompi_osc_efa_peer *find_peer(ompi_osc_efa_window *window, int rank)
{
    void *found = window->last_peer;
    if (!found || window->last_peer->rank != rank) {
        found = NULL;
        opal_hash_table_get_value_uint32(&window->peers_by_rank, (uint32_t)rank, &found);
        window->last_peer = found;
    }
    return found;
}

EFAC_NOINLINE static ompi_osc_efa_peer *new_peer(ompi_osc_efa_window *window, int rank,
                                                 fi_addr_t address)
{
    ompi_osc_efa_peer *peer = efac_alloc_zeroed(sizeof *peer);
    peer->window = window;
    peer->rank = rank;
    peer->address = address;
    peer->route = efac_am_route(opal_common_efa_endpoint, address);
    peer->target.number = -1;
    efac_list_init(&peer->busy);
    efac_list_init(&peer->origin.fetches);
    efac_list_init(&peer->origin.rdmas);
    efac_list_init(&peer->origin.locked);
    efac_list_init(&peer->target.holding);
    efac_list_init(&peer->target.waiting);
    efac_list_append(&window->peers, &peer->link);
    opal_hash_table_set_value_uint32(&window->peers_by_rank, (uint32_t)rank, peer);
    return peer;
}

ompi_osc_efa_peer *ompi_osc_efa_peer_at(ompi_osc_efa_window *window, int rank, fi_addr_t address)
{
    ompi_osc_efa_peer *peer = find_peer(window, rank);
    return peer ? peer : new_peer(window, rank, address);
}

ompi_osc_efa_peer *ompi_osc_efa_peer_of(ompi_osc_efa_window *window, int rank)
{
    ompi_osc_efa_peer *peer = find_peer(window, rank);
    if (peer) {
        return peer;
    }
    ompi_osc_efa_unlock();
    fi_addr_t address =
        opal_common_efa_address_of(opal_common_efa_member(window->win->w_group, rank));
    ompi_osc_efa_lock();
    return ompi_osc_efa_peer_at(window, rank, address);
}

static void free_layouts(ompi_osc_efa_layout **layouts)
{
    for (size_t slot = 0; layouts && slot < OMPI_OSC_EFA_LAYOUT_SLOTS; slot++) {
        ompi_osc_efa_layout_drop(layouts[slot]);
    }
    free((void *)layouts);
}

/* The window must take no more messages. */
void ompi_osc_efa_peer_free(ompi_osc_efa_peer *peer)
{
    ompi_osc_efa_await_rdmas(peer);
    ompi_osc_efa_fail_fetches(peer);
    ompi_osc_efa.unanswered -= peer->origin.sent - peer->origin.answered;
    if (peer->target.number >= 0) {
        opal_pointer_array_set_item(&ompi_osc_efa.peers_by_number, peer->target.number, NULL);
    }
    tdestroy(peer->origin.regions, free);
    free_layouts(peer->origin.layouts);
    free_layouts(peer->target.layouts);
    free(peer->target.parked);
    efac_list_remove(&peer->link);
    efac_list_remove(&peer->busy);
    free(peer);
}

/* A lost peer's requests count as answered, so that they take no room from the others. */
void ompi_osc_efa_add_cost(ompi_osc_efa_peer *peer, size_t cost)
{
    peer->origin.sent += cost;
    if (EFAC_UNLIKELY(peer->is_lost)) {
        peer->origin.answered += cost;
    } else {
        ompi_osc_efa.unanswered += cost;
        ompi_osc_efa_mark_busy(peer);
    }
}

uint8_t *ompi_osc_efa_begin(ompi_osc_efa_peer *peer, ompi_osc_efa_message_type type, unsigned flags,
                            size_t size, bool may_hold)
{
    const ompi_osc_efa_window *window = peer->window;
    size_t whole = ompi_osc_efa_message_size(size);
    if (ompi_osc_efa_is_request(type)) {
        ompi_osc_efa_add_cost(peer, whole);
    }
    uint8_t *to = efac_am_begin(opal_common_efa_endpoint, peer->address, whole, may_hold);
    ompi_osc_efa_header header = {window->id, window->rank, (uint16_t)size, (uint8_t)type,
                                  (uint8_t)flags};
    memset(to + whole - sizeof(uint64_t), 0, sizeof(uint64_t)); /* the padding */
    memcpy(to, &header, sizeof header);
    return to + sizeof header;
}

void ompi_osc_efa_send(ompi_osc_efa_peer *peer, ompi_osc_efa_message_type type, unsigned flags,
                       const void *body, size_t size)
{
    efac_copy(ompi_osc_efa_begin(peer, type, flags, size, false), body, size);
    ompi_osc_efa_commit();
}
