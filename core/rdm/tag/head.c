/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/tag/head.h"

#include "core/rdm/link/link.h"
#include "core/rdm/tag/budget.h"
#include "core/rdm/tag/window.h"

/*
 * A full head from each sender may take this share of the posted receives, and of the budget. Half
 * heads can add half as much again.
 */
#define HEADS_DIVISOR 4
/* A tail starts as well aligned as its message. */
#define HEAD_GRAIN (4 * EFAC_KIB)
/* A loan is idle once this many large messages for each loan have come from others. */
#define IDLE_MESSAGES_PER_LOAN 4

static size_t packets_for(const efac_peer *peer, size_t head)
{
    return efac_divide_up(head, efac_grant_unit(peer, false)) + 1;
}

/* ---- At the sender ---- */

/*
 * An RTS waits behind earlier heads. So that the wire has work while it is answered, messages that
 * come too late for a full head send half ahead, until two round trips' worth is unfinished.
 */
static size_t head_behind(size_t unfinished, size_t size)
{
    size_t full = efac_min(size, EFAC_HEAD_SIZE_MAX);
    if (unfinished + full <= EFAC_HEAD_SIZE_MAX) {
        return full;
    }
    size_t left = 2 * EFAC_HEAD_SIZE_MAX - efac_min(unfinished, 2 * EFAC_HEAD_SIZE_MAX);
    return efac_min(size, left) / 2 / HEAD_GRAIN * HEAD_GRAIN;
}

static size_t head_for_device(const efac_endpoint *endpoint, const efac_peer *peer, size_t size)
{
    /* Without a helper thread, a refused packet of the head would wait for our next call. */
    bool may_send = peer->has_loan && !endpoint->lacks_helper;
    size_t head = may_send ? head_behind(endpoint->tag.heads.unfinished[EFAC_LINK_SRD], size) : 0;
    return peer->in_flight + packets_for(peer, head) <= endpoint->path.in_flight_max ? head : 0;
}

/* The ring must take it all now, so that the receiver never waits for our next call. */
static size_t head_for_ring(const efac_endpoint *endpoint, efac_shm_writer *writer, size_t size)
{
    if (!endpoint->config.fast_overwrite || !writer || !writer->ring) {
        return 0;
    }
    size_t limit = efac_min(efac_shm_ring_size(writer) / 2, endpoint->config.unexpected_budget /
                                                                HEADS_DIVISOR / EFAC_SHM_RINGS_MAX);
    bool fits = endpoint->tag.heads.unfinished[EFAC_LINK_SHM] + size <= limit &&
                efac_shm_ring_takes(writer, size);
    return fits ? size : 0;
}

size_t efac_head_size(const efac_endpoint *endpoint, efac_peer *peer, size_t size)
{
    if (!efac_may_copy_large(endpoint) || peer->link == EFAC_LINK_SELF) {
        return 0;
    }
    return peer->link == EFAC_LINK_SRD ? head_for_device(endpoint, peer, size)
                                       : head_for_ring(endpoint, peer->shm.writer, size);
}

void efac_handle_loan(efac_endpoint *endpoint, efac_peer *peer, bool lent)
{
    peer->has_loan = lent;
    if (!lent) {
        efac_send_control(endpoint, peer, (efac_header){.kind = EFAC_PACKET_LOAN_RETURN}, NULL, 0);
    }
}

/* ---- At the receiver ---- */

static size_t loan_count(const efac_endpoint *endpoint, const efac_peer *sender)
{
    size_t by_receives =
        efac_receive_buffer_count(endpoint) / packets_for(sender, EFAC_HEAD_SIZE_MAX);
    size_t by_budget = endpoint->config.unexpected_budget / EFAC_HEAD_SIZE_MAX;
    return efac_min(efac_min(by_receives, by_budget) / HEADS_DIVISOR, EFAC_LOANS_MAX);
}

static efac_loan *loan_of(efac_endpoint *endpoint, const efac_peer *peer)
{
    efac_loan *loans = endpoint->tag.heads.loans;
    for (efac_loan *loan = loans; loan < loans + EFAC_LOANS_MAX; loan++) {
        if (loan->holder == peer->entry.handle) {
            return loan;
        }
    }
    return NULL;
}

/* Returns NULL for a free loan. A loan ends with its holder's connection. */
static efac_peer *holder_of(const efac_endpoint *endpoint, const efac_loan *loan)
{
    efac_peer *peer = loan->holder == EFAC_NO_HANDLE
                          ? NULL
                          : efac_peer_of(efac_peer_map_resolve(&endpoint->av.peers, loan->holder));
    return peer && !efac_peer_failed(peer) ? peer : NULL;
}

/* Returns a free loan, or else the least recently used that is not recalled, or NULL. */
static efac_loan *least_needed_loan(efac_endpoint *endpoint, size_t count)
{
    efac_loan *loans = endpoint->tag.heads.loans;
    efac_loan *oldest = NULL;
    for (efac_loan *loan = loans; loan < loans + count; loan++) {
        if (!holder_of(endpoint, loan)) {
            return loan;
        }
        if (!loan->recalled && (!oldest || loan->used_at < oldest->used_at)) {
            oldest = loan;
        }
    }
    return oldest;
}

static void send_loan(efac_endpoint *endpoint, efac_peer *peer, bool lent)
{
    efac_send_control(endpoint, peer, (efac_header){.kind = EFAC_PACKET_LOAN, .yes = lent}, NULL,
                      0);
}

static void lend_or_recall(efac_endpoint *endpoint, efac_peer *sender, uint64_t now)
{
    size_t count = loan_count(endpoint, sender);
    efac_loan *loan = least_needed_loan(endpoint, count);
    if (!loan) {
        return;
    }
    efac_peer *holder = holder_of(endpoint, loan);
    if (!holder) {
        *loan = (efac_loan){.holder = sender->entry.handle, .used_at = now};
        send_loan(endpoint, sender, true);
    } else if (now - loan->used_at > count * IDLE_MESSAGES_PER_LOAN &&
               !(holder->obstacles & EFAC_OBSTACLE_RESETTING)) {
        loan->recalled = true;
        send_loan(endpoint, holder, false);
    }
}

/* Earlier holders' heads may be unmatched, so no loan moves while the budget is half spent. */
void efac_loan_offer(efac_endpoint *endpoint, efac_peer *sender)
{
    uint64_t now = ++endpoint->tag.heads.large_arrivals;
    efac_loan *loan = loan_of(endpoint, sender);
    if (loan) {
        loan->used_at = now;
    } else if (efac_may_copy_large(endpoint) &&
               efac_budget_spent(endpoint) < endpoint->config.unexpected_budget / 2) {
        lend_or_recall(endpoint, sender, now);
    }
}

bool efac_handle_loan_return(efac_endpoint *endpoint, const efac_peer *peer)
{
    efac_loan *loan = loan_of(endpoint, peer);
    bool was_recalled = loan && loan->recalled;
    if (was_recalled) {
        loan->holder = EFAC_NO_HANDLE;
    }
    return was_recalled || efac_peer_failed(peer);
}
