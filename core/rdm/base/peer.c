/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/peer.h"

#include "core/rdm/base/endpoint.h"

/* An operation's key is its peer's slot, its kind and its id. With this bit it matches no id. */
#define NO_ID (UINT64_C(1) << 63)

void efac_peer_promote(efac_endpoint *endpoint, efac_peer *peer)
{
    if (efac_av_is_implicit(&peer->entry)) {
        efac_av_promote(&endpoint->av, &peer->entry);
        endpoint->counters.peer_promotions += efac_peer_has_answered(peer);
    }
}

efac_peer_work *efac_peer_start_work(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_work *work = efac_block_get(&endpoint->blocks, sizeof *work);
    *work = (efac_peer_work){.peer = peer};
    efac_list_init(&work->waiting);
    efac_list_init(&work->packets);
    efac_list_init(&work->sends);
    efac_list_init(&work->transfers);
    for (unsigned kind = 0; kind < EFAC_OP_KINDS; kind++) {
        efac_list_init(&work->ops[kind]);
    }
    efac_list_append(&endpoint->working, &work->all);
    peer->work = work;
    endpoint->works_started++;
    efac_alert_helper(&endpoint->lock, EFAC_HELPER_DOZING);
    return work;
}

void efac_peer_end_work(efac_endpoint *endpoint, efac_peer *peer)
{
    assert(efac_peer_has_no_work(peer));
    efac_peer_work *work = peer->work;
    peer->work = NULL;
    peer->obstacles &= ~EFAC_OBSTACLE_BACKING_OFF;
    efac_list_remove(&work->all);
    efac_list_remove(&work->waiting);
    free(work->unreported);
    efac_block_put(&endpoint->blocks, work, sizeof *work);
}

bool efac_peer_has_no_work(const efac_peer *peer)
{
    const efac_peer_work *work = peer->work;
    return !work || (work->op_count == 0 && efac_list_empty(&work->packets) &&
                     efac_list_empty(&work->sends) && efac_list_empty(&work->transfers));
}

/* Over several rails a RESET could be lost, and nothing would send it again. */
bool efac_peer_can_reset(const efac_peer *peer)
{
    return !efac_is_multirail(peer) && efac_peer_has_no_work(peer) &&
           efac_peer_has_answered(peer) && !peer->told_to_throttle &&
           efac_peer_map_can_renew(peer->entry.handle) &&
           efac_peer_map_can_renew(peer->remote_handle);
}

static uint64_t key_of(const efac_peer *peer, efac_op_kind kind, uint32_t id)
{
    uint64_t slot = peer->entry.handle & EFAC_HANDLE_SLOT_MASK;
    return (slot * EFAC_OP_KINDS + kind) << 32 | id;
}

void *efac_op_find(const efac_endpoint *endpoint, const efac_peer *peer, efac_op_kind kind,
                   uint32_t id)
{
    return efac_id_find(&endpoint->ops, key_of(peer, kind, id));
}

void efac_op_add(efac_endpoint *endpoint, efac_peer *peer, efac_op_kind kind, uint32_t id,
                 efac_op *op)
{
    assert(!efac_op_find(endpoint, peer, kind, id));
    efac_id_add(&endpoint->ops, &op->node, key_of(peer, kind, id));
    efac_list_append(&efac_peer_work_of(endpoint, peer)->ops[kind], &op->link);
    peer->work->op_count++;
}

void efac_op_remove(efac_endpoint *endpoint, efac_peer *peer, efac_op *op)
{
    assert(peer->work->op_count > 0);
    efac_id_remove(&endpoint->ops, &op->node);
    efac_list_remove(&op->link);
    peer->work->op_count--;
}

void efac_op_give_up_id(efac_endpoint *endpoint, efac_op *op)
{
    efac_id_remove(&endpoint->ops, &op->node);
    efac_id_add(&endpoint->ops, &op->node, op->node.id | NO_ID);
}
