/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_RDM_BASE_QUEUE_H
#define EFAC_RDM_BASE_QUEUE_H

#include "core/rdm/base/peer.h"

/* Makes progress calls look at the peer until its queues are empty. */
void efac_schedule(efac_endpoint *endpoint, efac_peer *peer);

/* Pauses the peer, for longer each time until something gets through. */
void efac_back_off(efac_endpoint *endpoint, efac_peer *peer);
void efac_end_back_off(efac_peer *peer);
/* May a peer that is backing off be sent a packet now? */
bool efac_pause_is_over(efac_peer *peer);

efac_packet_copy *efac_packet_copy_new(size_t size);
efac_packet_copy *efac_packet_copy_of(efac_srd_tx *tx);
void efac_queue_packet(efac_endpoint *endpoint, efac_peer *peer, efac_packet_copy *copy);
void efac_queue_transfer(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                         const efac_transfer_methods *methods);
/* As efac_queue_transfer, but starts at once unless other transfers are waiting. */
void efac_start_transfer(efac_endpoint *endpoint, efac_peer *peer, efac_transfer *transfer,
                         const efac_transfer_methods *methods);
void efac_fail_transfers(efac_endpoint *endpoint, efac_peer *peer, int code);

#endif
