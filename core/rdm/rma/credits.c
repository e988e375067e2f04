/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Credits for unsolicited writedata, which takes a CQ entry and no receive, so that nothing else
 * keeps it from overflowing the target's CQ. The target counts all its peers' credits together,
 * since a completion does not always name its source. An initiator's credit_state:
 *
 *         few left: CREDIT_REQUEST            a grant
 *   0 ---------------------------> ASKED <===========> GRANTED_BEFORE
 *   ^                                | a grant of 0   (asks again when few are left)
 *   '-- after some plain writes -- REFUSED
 */
#include "core/rdm/link/link.h"
#include "core/rdm/rma/rma.h"

#define GRANT_MAX 128
#define ASK_BELOW 64
/* A grant is at most this share of what is left, since idle peers never give credits back. */
#define GRANT_DIVISOR 4
#define WRITES_BEFORE_ASKING_AGAIN 255

/* efac_peer.credit_state. When REFUSED, `credits` counts down to the next request. */
enum {
    GRANTED_BEFORE = 1 << 0,
    ASKED = 1 << 1,
    REFUSED = 1 << 2
};

_Static_assert(ASK_BELOW + GRANT_MAX + EFAC_QUEUE_LIMIT_MAX < 1 << EFAC_CREDIT_BITS,
               "a peer's credits fit, even if every write in flight puts one back");

/* Waits only for a target that has granted before: a first put must not need it to be in MPI. */
efac_credit_answer efac_credits_take(efac_endpoint *endpoint, efac_peer *peer)
{
    if (peer->rma.credit_state & REFUSED) {
        peer->rma.credit_state = --peer->rma.credits > 0 ? REFUSED : 0;
        return EFAC_CREDIT_NONE;
    }
    if (peer->rma.credits < ASK_BELOW && !(peer->rma.credit_state & ASKED)) {
        peer->rma.credit_state |= ASKED;
        efac_send_control(endpoint, peer, (efac_header){.kind = EFAC_PACKET_CREDIT_REQUEST}, NULL,
                          0);
    }
    if (peer->rma.credits == 0) {
        return peer->rma.credit_state & GRANTED_BEFORE ? EFAC_CREDIT_COMING : EFAC_CREDIT_NONE;
    }
    peer->rma.credits--;
    return EFAC_CREDIT_TAKEN;
}

void efac_credits_put_back(efac_peer *peer)
{
    if (peer->rma.credit_state & REFUSED) {
        peer->rma.credit_state = GRANTED_BEFORE;
        peer->rma.credits = 0;
    }
    peer->rma.credits++;
}

void efac_credits_grant(efac_endpoint *endpoint, efac_peer *peer)
{
    uint32_t left =
        (endpoint->rail ? endpoint->rail->unsolicited_room : 0) - endpoint->rma.credits_out;
    uint32_t granted = (uint32_t)efac_min(efac_divide_up(left, GRANT_DIVISOR), GRANT_MAX);
    endpoint->rma.credits_out += granted;
    endpoint->counters.writedata_credits += granted;
    efac_send_control(endpoint, peer, (efac_header){.kind = EFAC_PACKET_CREDIT, .credits = granted},
                      NULL, 0);
}

bool efac_credits_accept(efac_peer *peer, uint32_t granted)
{
    if (!(peer->rma.credit_state & ASKED) || granted > GRANT_MAX) {
        return false;
    }
    peer->rma.credits += granted;
    peer->rma.credit_state = GRANTED_BEFORE;
    if (peer->rma.credits == 0) {
        peer->rma.credits = WRITES_BEFORE_ASKING_AGAIN;
        peer->rma.credit_state = REFUSED;
    }
    return true;
}
