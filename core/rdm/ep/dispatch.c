/* SPDX-License-Identifier: BSD-3-Clause */
/* Handing each type of packet to the folder that acts on it. */
#include "core/rdm/base/fault.h"
#include "core/rdm/ep/ep.h"
#include "core/rdm/rma/rma.h"
#include "core/rdm/tag/budget.h"
#include "core/rdm/tag/head.h"
#include "core/rdm/tag/rx_op.h"
#include "core/rdm/tag/tx_op.h"

/* Returns false for a malformed packet. */
static bool handle_packet(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                          efac_body body)
{
    switch (efac_header_type(header)) {
    case EFAC_PACKET_EAGER:
        return efac_handle_eager(endpoint, peer, efac_envelope_of(header), body);
    case EFAC_PACKET_BATCH:
        return efac_handle_batch(endpoint, peer, body);
    case EFAC_PACKET_EAGER_FIRST:
        return efac_handle_eager_first(endpoint, peer, header, body);
    case EFAC_PACKET_RTS:
        return efac_handle_rts(endpoint, peer, header, body);
    case EFAC_PACKET_DATA:
        return efac_handle_data(endpoint, peer, header, body);
    case EFAC_PACKET_HANDSHAKE:
        return true;
    case EFAC_PACKET_THROTTLE:
        efac_handle_throttle(endpoint, peer, header->yes);
        return true;
    case EFAC_PACKET_LOAN:
        efac_handle_loan(endpoint, peer, header->yes);
        return true;
    case EFAC_PACKET_LOAN_RETURN:
        return efac_handle_loan_return(endpoint, peer);
    case EFAC_PACKET_PUT:
        return efac_serve_put(endpoint, peer, header->message.id, body);
    case EFAC_PACKET_GET:
        return efac_serve_get(endpoint, peer, header->message.id, body);
    case EFAC_PACKET_ATOMIC:
        return efac_serve_atomic(endpoint, peer, header->message.id, body);
    case EFAC_PACKET_GET_DATA:
    case EFAC_PACKET_RMA_DONE:
        return efac_rma_handle_reply(endpoint, peer, header, body);
    case EFAC_PACKET_ACTIVE:
        return efac_am_handle(endpoint, peer, body);
    case EFAC_PACKET_CREDIT_REQUEST:
        efac_credits_grant(endpoint, peer);
        return true;
    case EFAC_PACKET_CREDIT:
        return efac_credits_accept(peer, header->credits);
    case EFAC_PACKET_SYNC_ACK:
    case EFAC_PACKET_FIN:
    case EFAC_PACKET_CTS:
    case EFAC_PACKET_ASSIST:
        return efac_tx_handle_reply(endpoint, peer, header, body);
    case EFAC_PACKET_RESET:
        efac_handle_reset(endpoint, peer, header);
        return true;
    case EFAC_PACKET_RESET_REPLY:
        efac_handle_reset_reply(endpoint, peer, header->yes);
        return true;
    default:
        return false;
    }
}

void efac_dispatch(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                   efac_body body)
{
    if (!handle_packet(endpoint, peer, header, body)) {
        efac_drop_malformed(endpoint);
    }
}
