/* SPDX-License-Identifier: BSD-3-Clause */
/* Fetching an offered message: by RDMA read, by CMA, or by asking the sender to stream it. */
#ifndef EFAC_RDM_RENDEZVOUS_H
#define EFAC_RDM_RENDEZVOUS_H

#include "core/rdm/inbound.h"

void efac_rendezvous_start(efac_endpoint *endpoint, efac_rx_op *rx_op);
/* Gives back what the present phase holds. */
void efac_rendezvous_release(efac_endpoint *endpoint, efac_rx_op *rx_op, int status);
/* Returns false for a malformed packet. */
bool efac_rendezvous_handle_headerless(efac_endpoint *endpoint, const efac_packet *packet);
/* Fetches an eager offer into a buffer of its own, like a message that began as unexpected. */
void efac_rendezvous_stage(efac_endpoint *endpoint, efac_rx_op *rx_op);

#endif
