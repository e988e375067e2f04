/* SPDX-License-Identifier: BSD-3-Clause */
/* The beginning and the end of a one-sided operation, at its initiator. */
#include "core/rdm/base/endpoint.h"
#include "core/rdm/base/fault.h"
#include "core/rdm/rma/rma.h"

efac_rma_op *efac_rma_op_new(efac_endpoint *endpoint, efac_rma *rma)
{
    efac_rma_op *rma_op = efac_pool_get(&endpoint->rma.ops);
    *rma_op = (efac_rma_op){.rma = rma};
    efac_list_init(&rma_op->transfer.link);
    return rma_op;
}

void efac_rma_finish(efac_endpoint *endpoint, efac_peer *peer, efac_rma_op *rma_op, int status)
{
    if (rma_op->awaits_reply) {
        efac_op_remove(endpoint, peer, &rma_op->op);
    }
    if (EFAC_UNLIKELY(status != 0) && efac_peer_failed(peer)) {
        efac_peer_report_failure(endpoint, peer);
    }
    efac_list_remove(&rma_op->transfer.link);
    efac_complete_send(endpoint, &rma_op->rma->request, status);
    efac_pool_put(&endpoint->rma.ops, rma_op);
}

void efac_rma_fail_unanswered(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->ops[EFAC_OP_RMA]) {
        efac_rma_finish(endpoint, peer, efac_op_at(link), code);
    }
}
