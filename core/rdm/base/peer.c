/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/peer.h"

#include "core/rdm/base/endpoint.h"

void efac_peer_promote(efac_endpoint *endpoint, efac_peer *peer)
{
    if (efac_av_is_implicit(&peer->entry)) {
        efac_av_promote(&endpoint->av, &peer->entry);
        endpoint->counters.peer_promotions += peer->remote_handle != EFAC_NO_HANDLE;
    }
}

efac_peer_work *efac_peer_start_work(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_work *work = efac_alloc_zeroed(sizeof *work);
    work->peer = peer;
    efac_list_init(&work->waiting);
    efac_list_init(&work->packets);
    efac_list_init(&work->sends);
    efac_list_init(&work->transfers);
    efac_list_append(&endpoint->working, &work->all);
    peer->work = work;
    return work;
}

void efac_peer_end_work(efac_peer *peer)
{
    efac_peer_work *work = peer->work;
    peer->work = NULL;
    peer->obstacles &= ~EFAC_OBSTACLE_BACKING_OFF;
    efac_list_remove(&work->all);
    efac_list_remove(&work->waiting);
    free(work->unreported);
    free(work);
}
