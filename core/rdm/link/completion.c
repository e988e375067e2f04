/* SPDX-License-Identifier: BSD-3-Clause */
/* Send-queue completions that need more than freeing the slot: errors, RNR and RDMA. */
#include "core/rdm/base/fault.h"
#include "core/rdm/link/link.h"
#include "core/rdm/path/rdma.h"

/* Queues a copy of a packet that met RNR, which frees its slot for other peers. */
static void requeue_refused(efac_endpoint *endpoint, efac_peer *peer, unsigned rail,
                            efac_srd_tx *tx)
{
    efac_packet packet = efac_packet_in(tx);
    efac_packet_type type = efac_packet_type_of(&packet);
    if (efac_is_link_control(type)) {
        if (!efac_is_multirail(peer)) {
            return; /* a keepalive, which the refusal has answered */
        }
        efac_control_refused(peer->multirail, type);
    } else if (efac_live_paths(peer) & efac_path_bit(rail)) {
        memcpy(efac_queue_packet(endpoint, peer, rail, packet.size, packet.immediate), packet.bytes,
               packet.size);
        endpoint->counters.rnr_retries++;
    }
    efac_back_off(endpoint, peer);
}

void efac_handle_unusual_completion(efac_endpoint *endpoint, unsigned rail, efac_srd_tx *tx,
                                    unsigned status)
{
    efac_peer *peer = tx->owner;
    const efac_rdma_handler *rdma = tx->rdma_context;
    if (status == EFAC_SRD_OK && peer->obstacles & EFAC_OBSTACLE_BACKING_OFF) {
        efac_end_back_off(peer);
    }
    if (status != EFAC_SRD_OK &&
        !(rdma ? efac_srd_status_spares_path(status) : status == EFAC_SRD_RNR)) {
        efac_path_fail(endpoint, peer, rail, status);
    }
    if (rdma) {
        rdma->completed(endpoint, peer, tx, status);
    } else if (status == EFAC_SRD_RNR) {
        requeue_refused(endpoint, peer, rail, tx);
    } else if (status != EFAC_SRD_OK && !efac_is_multirail(peer)) {
        efac_packet packet = efac_packet_in(tx);
        efac_lose_packet(endpoint, peer, &packet, true);
    }
}
