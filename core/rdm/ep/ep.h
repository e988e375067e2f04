/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files of ep/ share. */
#ifndef EFAC_RDM_EP_EP_H
#define EFAC_RDM_EP_EP_H

#include "core/rdm/base/peer.h"
#include "core/rdm/base/wire.h"

#define EFAC_POLL_BATCH 64

/* A receive with no room, which frees itself. */
typedef struct efac_discard {
    efac_request request;
    efac_endpoint *endpoint;
} efac_discard;

/* ---- open.c, close.c and losses.c ---- */

/* Frees the endpoint and all that it holds. Its sends have been cancelled. */
void efac_endpoint_destroy(efac_endpoint *endpoint);
/* Does a closing endpoint send this packet again, after it completed with this status? */
bool efac_close_reposts(efac_packet_type type, bool resource_management, unsigned status);

/* Stops the device, and counts all that has not been seen to arrive. */
void efac_count_final_losses(efac_endpoint *endpoint);

/* ---- progress.c ---- */

/* Acts on what has arrived or completed, and sends only the replies to that. Frees no peer. */
int efac_poll_links(efac_endpoint *endpoint);
/* Like efac_progress, for a caller that has the endpoint to itself and takes the completions. */
int efac_progress_locked(efac_endpoint *endpoint);
/* One round of the helper's progress. The first after a nap also does all that waits for a time. */
void efac_progress_for_helper(efac_endpoint *endpoint);
void efac_progress_after_nap(efac_endpoint *endpoint, uint64_t napped_us);
/* Acts on the packets that the guest has left for the caller. */
void efac_handle_parked(efac_endpoint *endpoint);
/* Takes in send completions and datagrams, and leaves other packets for the caller. */
void efac_poll_and_park(efac_endpoint *endpoint);
/* Is a peer not quiet? If none is, frees all their work, so that any new work alerts the helper. */
bool efac_has_busy_peer(efac_endpoint *endpoint);

/* ---- helper.c ---- */

/* Tells the helper that the caller is polling, and lets it rest if there is less to guard. */
void efac_helper_answer(efac_endpoint *endpoint);

/* ---- inspection.c and datagrams.c ---- */

/* Runs the `idle` callback if it is due. Only for the program's own polling. */
void efac_review_idleness(efac_endpoint *endpoint);
/* Gives a DATAGRAM packet to the owner. */
void efac_datagram_arrived(efac_endpoint *endpoint, const efac_packet *packet);
/* Frees the datagrams of an endpoint whose rails have stopped. */
void efac_datagrams_clear(efac_endpoint *endpoint);

/* ---- active.c ---- */

/* Gives an ACTIVE packet to the handler. Returns false if it is malformed. */
bool efac_am_handle(efac_endpoint *endpoint, efac_peer *peer, efac_body body);

/* ---- dispatch.c and flush.c ---- */

/* Acts on a packet whose turn has come. */
void efac_dispatch(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                   efac_body body);
/* Sends from a peer's queues as far as the link has room, and schedules the rest. */
void efac_flush_peer(efac_endpoint *endpoint, efac_peer *peer);
/* Flushes the peers that are due, and stalled ones for as long as they get somewhere. */
void efac_flush_waiting(efac_endpoint *endpoint);

/* ---- watchdog.c ---- */

/* Does nothing until the keepalive interval has passed. */
void efac_watchdog_sweep(efac_endpoint *endpoint);
/* Fails the receives that have waited long for a peer that has failed and been drained. */
void efac_watchdog_fail_receives(efac_endpoint *endpoint, efac_peer *peer);

/* ---- teardown.c ---- */

/* Ends all in the peer's three queues. */
void efac_peer_fail_queued(efac_endpoint *endpoint, efac_peer *peer, int code);
/*
 * Notices a peer of this node that has closed, and ends what waits for a failed peer. Call it only
 * when the links are empty, since the peer's last packets may be in them.
 */
void efac_peer_check_on(efac_endpoint *endpoint, efac_peer *peer);
/* The two steps for a closing endpoint whose rails have stopped. The first counts lost sends. */
void efac_peer_cancel_sends(efac_endpoint *endpoint, efac_peer *peer);
void efac_peer_abandon(efac_endpoint *endpoint, efac_peer *peer);

#endif
