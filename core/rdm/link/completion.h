/* SPDX-License-Identifier: BSD-3-Clause */
/* What a send-queue completion means to an open endpoint, and the steps that closing shares. */
#ifndef EFAC_RDM_LINK_COMPLETION_H
#define EFAC_RDM_LINK_COMPLETION_H

#include "core/rdm/base/endpoint.h"

void efac_handle_unusual_completion(efac_endpoint *endpoint, efac_srd_tx *tx, unsigned status);
/* Queues a copy of a packet that met RNR, which frees its slot for other peers. */
void efac_requeue_refused(efac_endpoint *endpoint, efac_srd_tx *tx);
/* efac_handle_completion, for a peer that may have paths. */
void efac_handle_any_completion(efac_endpoint *endpoint, unsigned rail, efac_srd_tx *tx,
                                unsigned status);

/* The slot knows its peer, so nothing is looked up. */
EFAC_INLINE void efac_release_tx(efac_endpoint *endpoint, efac_srd_tx *tx)
{
    efac_peer *peer = tx->owner;
    peer->in_flight--;
    efac_srd_remote_unuse(&endpoint->rail->remotes, peer->srd.remote);
    efac_srd_tx_put(endpoint->rail, tx);
    endpoint->counters.send_completions++;
}

EFAC_INLINE void efac_handle_completion(efac_endpoint *endpoint, efac_srd_tx *tx, unsigned status)
{
    const efac_peer *peer = tx->owner;
    if (EFAC_UNLIKELY(status != EFAC_SRD_OK || tx->rdma_context ||
                      peer->obstacles & EFAC_OBSTACLE_BACKING_OFF)) {
        efac_handle_unusual_completion(endpoint, tx, status);
    }
    efac_release_tx(endpoint, tx);
}

#endif
