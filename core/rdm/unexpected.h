/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages that came before their receives. */
#ifndef EFAC_RDM_UNEXPECTED_H
#define EFAC_RDM_UNEXPECTED_H

#include "core/rdm/inbound.h"

/* A receive with no room, which frees itself. */
typedef struct efac_discard {
    efac_request request;
    efac_endpoint *endpoint;
} efac_discard;

void efac_unexpected_init(efac_endpoint *endpoint);
void efac_unexpected_clear(efac_endpoint *endpoint);

void efac_unexpected_add_whole(efac_endpoint *endpoint, efac_peer *peer, efac_match_queue *queue,
                               efac_envelope envelope, efac_body data);
void efac_unexpected_add_rx_op(efac_endpoint *endpoint, efac_rx_op *rx_op, efac_match_queue *queue,
                               efac_envelope envelope);
size_t efac_unexpected_size(const efac_message *message);
/* Gives a message that has left its queue to a receive, and frees it. */
void efac_unexpected_deliver(efac_endpoint *endpoint, efac_message *message, efac_request *request);

#endif
