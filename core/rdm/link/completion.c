/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/link/completion.h"

#include "core/rdm/base/fault.h"
#include "core/rdm/base/queue.h"
#include "core/rdm/path/multirail.h"

void efac_requeue_refused(efac_endpoint *endpoint, efac_srd_tx *tx)
{
    /* Being refused has answered a probe. */
    efac_packet packet = efac_packet_in(tx);
    if (efac_is_link_control(efac_packet_type_of(&packet))) {
        return;
    }
    efac_queue_packet(endpoint, tx->owner, efac_packet_copy_of(tx));
    efac_back_off(endpoint, tx->owner);
    endpoint->counters.rnr_retries++;
}

void efac_handle_any_completion(efac_endpoint *endpoint, unsigned rail, efac_srd_tx *tx,
                                unsigned status)
{
    if (efac_is_multirail(tx->owner)) {
        efac_path_completed(endpoint, rail, tx, status);
    } else {
        efac_handle_completion(endpoint, tx, status);
    }
}

void efac_handle_unusual_completion(efac_endpoint *endpoint, efac_srd_tx *tx, unsigned status)
{
    efac_peer *peer = tx->owner;
    efac_transfer *transfer = tx->rdma_context;
    if (status == EFAC_SRD_OK && peer->obstacles & EFAC_OBSTACLE_BACKING_OFF) {
        efac_end_back_off(peer);
    }
    if (transfer) {
        if (status != EFAC_SRD_OK && !efac_srd_status_spares_path(status)) {
            efac_fail_peer_with_status(endpoint, peer, endpoint->rail, status);
        }
        transfer->methods->rdma_completed(endpoint, peer, tx, status);
    } else if (status == EFAC_SRD_RNR) {
        efac_requeue_refused(endpoint, tx);
    } else if (status != EFAC_SRD_OK) {
        efac_packet packet = efac_packet_in(tx);
        efac_fail_peer_with_status(endpoint, peer, endpoint->rail, status);
        efac_packet_lost(endpoint, peer, &packet);
    }
}
