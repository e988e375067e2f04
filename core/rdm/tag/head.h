/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The head of a large message: the part that is sent before the receiver has asked for any. Through
 * the device it fills the round trip after which the rest can flow. On one node it is the whole
 * message or nothing, where a ring copies faster than CMA.
 *
 * A message has a head only while the rank has few unfinished large sends on the link. So a window
 * of many, which keeps the link busy anyway, is copied only at its start.
 *
 * Through the device a sender also needs the receiver's loan. Loans are few, which keeps an incast
 * within the posted receives and the budget:
 *
 *           a large message comes: LOAN 1          idle, and wanted: LOAN 0
 *   free ----------------------------------> lent --------------------------> recalled
 *    ^------------------------------- LOAN_RETURN -------------------------------'
 */
#ifndef EFAC_RDM_TAG_HEAD_H
#define EFAC_RDM_TAG_HEAD_H

#include "core/rdm/base/endpoint.h"

/* ---- At the sender ---- */

/* Returns how much of a large message to send at once. A ring has room for that. */
size_t efac_head_size(const efac_endpoint *endpoint, efac_peer *peer, size_t size);
void efac_handle_loan(efac_endpoint *endpoint, efac_peer *peer, bool lent);

/* ---- At the receiver ---- */

/* Call for each large message that comes through the device. */
void efac_loan_offer(efac_endpoint *endpoint, efac_peer *sender);
/* Returns false if no loan was recalled from the peer. */
bool efac_handle_loan_return(efac_endpoint *endpoint, const efac_peer *peer);

#endif
