/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The lock on this rank's memory. It is granted in the order asked, so that readers cannot starve
 * a writer. A shared request that insists may pass waiting exclusive ones, so that none deadlocks.
 */
#include "ompi/mca/osc/efa/osc_efa.h"

static bool is_compatible(const ompi_osc_efa_peer *peer)
{
    const ompi_osc_efa_window *window = peer->window;
    return peer->target.lock_flags & OMPI_OSC_EFA_EXCLUSIVE ? efac_list_empty(&window->holders)
                                                            : !window->is_held_exclusively;
}

static bool may_have_lock(const ompi_osc_efa_peer *peer)
{
    bool is_first = peer->window->waiting.next == &peer->target.waiting;
    return is_compatible(peer) && (is_first || peer->target.lock_flags == OMPI_OSC_EFA_INSISTS);
}

static void grant(ompi_osc_efa_peer *peer)
{
    efac_list_detach(&peer->target.waiting);
    efac_list_append(&peer->window->holders, &peer->target.holding);
    peer->target.served += ompi_osc_efa_message_size(0);

    peer->window->is_held_exclusively = peer->target.lock_flags & OMPI_OSC_EFA_EXCLUSIVE;
    if (!efac_list_empty(&peer->window->waiting)) {
        ompi_osc_efa_mark_busy(peer);
    }
}

/* Holders are watched only while others wait, so that they add nothing to the cost of a flush. */
static void watch_holders(ompi_osc_efa_window *window)
{
    EFAC_LIST_FOREACH (link, &window->holders) {
        ompi_osc_efa_mark_busy(EFAC_CONTAINER(link, ompi_osc_efa_peer, target.holding));
    }
}

bool ompi_osc_efa_serve_lock(ompi_osc_efa_peer *peer, unsigned flags)
{
    if (ompi_osc_efa_holds_lock(peer)) {
        return false;
    }
    peer->target.lock_flags = (uint8_t)flags;
    efac_list_append(&peer->window->waiting, &peer->target.waiting);
    if (may_have_lock(peer)) {
        grant(peer);
    } else if (peer->window->waiting.next == &peer->target.waiting) {
        watch_holders(peer->window);
    }
    return true;
}

bool ompi_osc_efa_serve_unlock(ompi_osc_efa_peer *peer)
{
    if (!ompi_osc_efa_holds_lock(peer)) {
        return false;
    }
    efac_list_detach(&peer->target.holding);
    peer->window->is_held_exclusively = false;
    return true;
}

ompi_osc_efa_peer *ompi_osc_efa_grant_next(ompi_osc_efa_window *window)
{
    if (window->is_held_exclusively) {
        return NULL;
    }
    EFAC_LIST_FOREACH (link, &window->waiting) {
        ompi_osc_efa_peer *peer = EFAC_CONTAINER(link, ompi_osc_efa_peer, target.waiting);
        if (may_have_lock(peer)) {
            grant(peer);
            return peer;
        }
    }
    return NULL;
}

void ompi_osc_efa_revoke_lock(ompi_osc_efa_peer *peer)
{
    efac_list_detach(&peer->target.waiting);
    ompi_osc_efa_serve_unlock(peer);
}
