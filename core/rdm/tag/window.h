/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Windows for rendezvous data that comes in packets over the device. The receiver grants packets
 * with a CTS, and more with another CTS as they land, so that all its senders together stay within
 * its posted receives.
 *
 * Each sender has one window, which its messages use in the order matched. No sender ever waits for
 * another: one whose window is empty gets a packet even if stalled senders hold all the rest.
 */
#ifndef EFAC_RDM_TAG_WINDOW_H
#define EFAC_RDM_TAG_WINDOW_H

#include "core/rdm/tag/rx_op.h"

/* Asks for the message's data, as soon as its sender's window has room. */
void efac_window_join(efac_endpoint *endpoint, efac_rx_op *rx_op);
/* Call when data has landed and more is to come. */
void efac_window_advance(efac_endpoint *endpoint, efac_rx_op *rx_op);
/* Frees the message's share. If `status` is 0, the sender's next message gets it. */
void efac_window_leave(efac_endpoint *endpoint, efac_rx_op *rx_op, int status);

/* On all rails. */
size_t efac_receive_buffer_count(const efac_endpoint *endpoint);

/* The bytes of one granted packet. */
static inline size_t efac_grant_unit(const efac_peer *peer, bool headerless)
{
    return peer->packet_max - (headerless ? 0 : sizeof(efac_header));
}

#endif
