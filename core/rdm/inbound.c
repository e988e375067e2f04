/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/inbound.h"

#include "core/rdm/budget.h"
#include "core/rdm/failure.h"
#include "core/rdm/rendezvous.h"

efac_inbound *efac_inbound_find(const efac_peer *peer, uint32_t id)
{
    efac_map_node *node = peer->work ? efac_map_find(&peer->work->inbound, &id, sizeof id) : NULL;
    return node ? EFAC_CONTAINER(node, efac_inbound, node) : NULL;
}

efac_inbound *efac_inbound_new(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, size_t size)
{
    if (efac_inbound_find(peer, id)) {
        return NULL;
    }
    efac_inbound *inbound = efac_pool_get(&endpoint->inbounds);
    *inbound = (efac_inbound){.id = id, .peer = peer, .size = size, .expected = size};
    efac_list_init(&inbound->transfer.link);
    efac_map_add(&efac_peer_work_of(endpoint, peer)->inbound, &inbound->node, &inbound->id,
                 sizeof id);
    return inbound;
}

void efac_inbound_stage(efac_endpoint *endpoint, efac_inbound *inbound)
{
    inbound->staging = efac_alloc(inbound->size);
    efac_budget_charge(endpoint, inbound->peer, inbound->size);
}

void efac_inbound_finish(efac_endpoint *endpoint, efac_inbound *inbound, int status)
{
    efac_request *request = inbound->request;
    bool makes_room = inbound->staging && status == 0;
    if (request && status == 0) {
        if (inbound->staging) {
            efac_write_payload(endpoint, request, 0, inbound->staging, inbound->size);
        }
        efac_complete_receive(endpoint, request, inbound->size);
    } else if (request) {
        request->received = 0;
        efac_complete(endpoint, request, status);
    }
    if (inbound->staging) {
        free(inbound->staging);
        efac_budget_refund(endpoint, inbound->size);
    }
    efac_rendezvous_release(endpoint, inbound, status);
    efac_list_remove(&inbound->transfer.link);
    efac_map_remove(&inbound->peer->work->inbound, &inbound->node);
    efac_pool_put(&endpoint->inbounds, inbound);
    if (makes_room) {
        efac_budget_resume_if_room(endpoint);
    }
}

static void finish_if_whole(efac_endpoint *endpoint, efac_inbound *inbound)
{
    if (inbound->request && inbound->arrived == inbound->expected) {
        efac_inbound_finish(endpoint, inbound, 0);
    }
}

bool efac_inbound_land(efac_endpoint *endpoint, efac_inbound *inbound, uint64_t offset,
                       efac_body data)
{
    if (offset > inbound->expected || data.size > inbound->expected - offset ||
        data.size > inbound->expected - inbound->arrived ||
        (offset != inbound->arrived && !efac_inbound_takes_any_order(inbound))) {
        return false;
    }
    if (inbound->staging) {
        efac_copy(inbound->staging + offset, data.bytes, data.size);
    } else {
        efac_write_payload(endpoint, inbound->request, offset, data.bytes, data.size);
    }
    inbound->arrived += data.size;
    finish_if_whole(endpoint, inbound);
    return true;
}

void efac_inbound_match(efac_endpoint *endpoint, efac_inbound *inbound, efac_request *request)
{
    efac_peer *peer = inbound->peer;
    inbound->request = request;
    efac_peer_promote(endpoint, peer);
    if (inbound->phase == EFAC_INBOUND_FAILED) {
        efac_peer_report_failure(endpoint, peer);
        efac_inbound_finish(endpoint, inbound, peer->failure);
        return;
    }
    if (inbound->phase == EFAC_INBOUND_OFFERED) {
        efac_rendezvous_start(endpoint, inbound);
        return;
    }
    if (inbound->wants_receipt) {
        efac_send_reply(endpoint, peer, EFAC_PACKET_RECEIPT, inbound->id, NULL, 0);
    }
    if (inbound->staging) {
        finish_if_whole(endpoint, inbound);
    }
}
