/* SPDX-License-Identifier: BSD-3-Clause */
/* Handing each message that arrives to the code that acts on it. This may run on the helper. */
#include "ompi/mca/osc/efa/osc_efa.h"

static bool is_waiting_for_lock(const ompi_osc_efa_peer *peer)
{
    return !efac_list_empty(&peer->target.waiting);
}

/* All of these return false for a malformed message. */
static bool serve_request(ompi_osc_efa_peer *peer, const ompi_osc_efa_header *header,
                          ompi_osc_efa_body body)
{
    if (header->type == OMPI_OSC_EFA_LOCK) {
        return ompi_osc_efa_serve_lock(peer, header->flags); /* counted when it is granted */
    }
    peer->target.served += ompi_osc_efa_message_size(body.size);
    switch (header->type) {
    case OMPI_OSC_EFA_ACCESS:
        return ompi_osc_efa_serve_access(peer, header->flags, body);
    case OMPI_OSC_EFA_LAYOUT:
        return ompi_osc_efa_serve_layout(peer, header->flags, body);
    case OMPI_OSC_EFA_LOOKUP:
        return ompi_osc_efa_serve_lookup(peer, body);
    case OMPI_OSC_EFA_UNLOCK:
        return ompi_osc_efa_serve_unlock(peer);
    default:
        return false;
    }
}

static bool handle_other(ompi_osc_efa_peer *peer, const ompi_osc_efa_header *header,
                         ompi_osc_efa_body body)
{
    switch (header->type) {
    case OMPI_OSC_EFA_ACK:
        return ompi_osc_efa_handle_ack(peer, header->flags, body);
    case OMPI_OSC_EFA_DATA:
        return ompi_osc_efa_handle_data(peer, header->flags, body);
    case OMPI_OSC_EFA_KEY:
        return ompi_osc_efa_handle_key(peer, body);
    case OMPI_OSC_EFA_FORGET:
        return ompi_osc_efa_handle_forget(peer, body);
    case OMPI_OSC_EFA_FORGOTTEN:
        peer->target.forgets_answered++;
        return true;
    case OMPI_OSC_EFA_INSIST:
        peer->target.lock_flags |= OMPI_OSC_EFA_INSISTS;
        return true;
    case OMPI_OSC_EFA_GONE:
        ompi_osc_efa_give_up_on(peer);
        return true;
    default:
        return ompi_osc_efa_handle_signal(peer, header, body);
    }
}

static void park(ompi_osc_efa_target *target, const uint8_t *message, size_t size)
{
    target->parked =
        efac_grow(target->parked, 1, &target->parked_capacity, target->parked_size + size);
    memcpy(target->parked + target->parked_size, message, size);
    target->parked_size += size;
}

static bool handle_message(ompi_osc_efa_peer *peer, const ompi_osc_efa_header *header,
                           ompi_osc_efa_body body)
{
    if (!ompi_osc_efa_is_request(header->type)) {
        return handle_other(peer, header, body);
    }
    if (is_waiting_for_lock(peer)) {
        park(&peer->target, body.bytes - sizeof *header, ompi_osc_efa_message_size(body.size));
        return true;
    }
    return serve_request(peer, header, body);
}

/* Returns false if no whole message is left. */
static bool take_message(ompi_osc_efa_body *messages, ompi_osc_efa_header *header,
                         ompi_osc_efa_body *body)
{
    ompi_osc_efa_body rest = *messages;
    if (!ompi_osc_efa_take(&rest, header, sizeof *header) ||
        ompi_osc_efa_message_size(header->size) > messages->size) {
        return false;
    }
    size_t size = ompi_osc_efa_message_size(header->size);
    *body = (ompi_osc_efa_body){rest.bytes, header->size};
    *messages = (ompi_osc_efa_body){messages->bytes + size, messages->size - size};
    return true;
}

static void acknowledge(ompi_osc_efa_peer *peer)
{
    ompi_osc_efa_target *target = &peer->target;
    if (target->acknowledged != target->served) {
        ompi_osc_efa_send(peer, OMPI_OSC_EFA_ACK, target->refused ? OMPI_OSC_EFA_REFUSED : 0,
                          &target->served, sizeof target->served);
        target->acknowledged = target->served;
        target->refused = false;
    }
}

/* The peer may ask for the lock again among these, and its later requests are then parked anew. */
static bool serve_parked(ompi_osc_efa_peer *peer)
{
    uint8_t *parked = peer->target.parked;
    ompi_osc_efa_body messages = {parked, peer->target.parked_size};
    peer->target.parked = NULL;
    peer->target.parked_size = peer->target.parked_capacity = 0;
    ompi_osc_efa_header header;
    bool well_formed = true;
    for (ompi_osc_efa_body body; take_message(&messages, &header, &body);) {
        well_formed &= handle_message(peer, &header, body);
    }
    free(parked);
    acknowledge(peer);
    return well_formed;
}

bool ompi_osc_efa_serve_waiting(ompi_osc_efa_window *window)
{
    bool well_formed = true;
    for (ompi_osc_efa_peer *peer;
         !efac_list_empty(&window->waiting) && (peer = ompi_osc_efa_grant_next(window));) {
        well_formed &= serve_parked(peer);
    }
    return well_formed;
}

/* Answers a run of messages from one peer of one window. Takes NULL. */
static bool end_run(ompi_osc_efa_peer *peer)
{
    if (!peer) {
        return true;
    }
    peer->quiet_since_us = 0;
    acknowledge(peer);
    return ompi_osc_efa_serve_waiting(peer->window);
}

/* A window is freed early only after a rank is lost, and the others must not wait for it then. */
static void answer_for_freed_window(const ompi_osc_efa_header *request, fi_addr_t source)
{
    if (request->type == OMPI_OSC_EFA_ACCESS || request->type == OMPI_OSC_EFA_LOCK) {
        ompi_osc_efa_header gone = {.window = request->window, .type = OMPI_OSC_EFA_GONE};
        memcpy(efac_am_begin(opal_common_efa_endpoint, source, sizeof gone, true), &gone,
               sizeof gone);
        ompi_osc_efa_commit();
    }
}

static void handle_gone(ompi_osc_efa_window *window, fi_addr_t source)
{
    EFAC_LIST_FOREACH (link, &window->peers) {
        ompi_osc_efa_peer *peer = EFAC_CONTAINER(link, ompi_osc_efa_peer, link);
        if (peer->address == source) {
            ompi_osc_efa_give_up_on(peer);
        }
    }
}

/* Returns NULL if the message needs no more. An UNLOCK or an ACK may outlast its window. */
static ompi_osc_efa_peer *sender_of(const ompi_osc_efa_header *header, fi_addr_t source)
{
    ompi_osc_efa_window *window = ompi_osc_efa_window_with_id(header->window);
    if (!window) {
        answer_for_freed_window(header, source);
    } else if (header->type == OMPI_OSC_EFA_GONE) {
        handle_gone(window, source);
        return NULL;
    }
    bool is_member = window && header->rank >= 0 && header->rank < window->size;
    ompi_osc_efa_peer *peer = is_member ? ompi_osc_efa_peer_at(window, header->rank, source) : NULL;
    return peer && !peer->is_lost ? peer : NULL;
}

bool ompi_osc_efa_receive(fi_addr_t source, const uint8_t *bytes, size_t size)
{
    ompi_osc_efa_body messages = {bytes, size};
    ompi_osc_efa_peer *peer = NULL;
    ompi_osc_efa_header header;
    bool well_formed = true;
    for (ompi_osc_efa_body body; take_message(&messages, &header, &body);) {
        if (!peer || peer->window->id != header.window) {
            well_formed &= end_run(peer);
            peer = sender_of(&header, source);
        }
        well_formed &= !peer || handle_message(peer, &header, body);
    }
    return end_run(peer) && well_formed && messages.size == 0;
}
