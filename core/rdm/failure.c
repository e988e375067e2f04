/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/failure.h"

#include "core/rdm/eviction.h"
#include "core/rdm/failover.h"
#include "core/rdm/inbound.h"
#include "core/rdm/outbound.h"
#include "core/rdm/rma.h"
#include "core/rdm/watchdog.h"
#include "core/util/clock.h"

/* News that a peer has ended can overtake what it sent before. */
#define LAST_WORDS_US (EFAC_US_PER_SECOND / 2)

static const efac_error ended = {"it has ended. Fix: find out why; a rank must complete its sends "
                                 "and receives before MPI_Finalize."};

/* The device may report a peer that has finalized as gone, reset, silent or unreachable. */
static bool may_have_ended(int code)
{
    return efac_failure_is_an_end(code) || code == -FI_ECONNABORTED || code == -FI_ETIMEDOUT ||
           code == -FI_EHOSTUNREACH;
}

void efac_peer_fail(efac_endpoint *endpoint, efac_peer *peer, int code, const efac_error *error)
{
    if (efac_peer_failed(peer)) {
        return;
    }
    peer->obstacles |= EFAC_OBSTACLE_FAILED;
    peer->failure = (int16_t)code;
    efac_handle_reset_reply(endpoint, peer, false);
    efac_schedule(endpoint, peer);
    peer->work->unreported = efac_alloc(sizeof *error);
    *peer->work->unreported = *error;
    if (!may_have_ended(code)) {
        efac_peer_report_failure(endpoint, peer);
    }
}

void efac_peer_report_failure(efac_endpoint *endpoint, efac_peer *peer)
{
    if (peer->failure_reported) {
        return;
    }
    peer->failure_reported = true;
    const efac_error *error =
        peer->work && peer->work->unreported ? peer->work->unreported : &ended;
    efac_peer_promote(endpoint, peer); /* so that the report has a source */
    efac_events_push_error(endpoint, peer->entry.index, peer->failure, error);
}

void efac_report_failure(efac_endpoint *endpoint, fi_addr_t address)
{
    efac_lock(endpoint);
    efac_peer *peer = efac_peer_of(efac_av_resolve(&endpoint->av, address));
    if (peer && efac_peer_failed(peer)) {
        efac_peer_report_failure(endpoint, peer);
    }
    efac_leave(endpoint);
}

bool efac_peer_holds_cause(const efac_peer *peer)
{
    return efac_peer_failed(peer) && !peer->failure_reported &&
           !efac_failure_is_an_end(peer->failure);
}

/* Does the send behind this EAGER_FIRST still wait, or has it failed, for a receipt or for room? */
static bool outlasts_its_first(const efac_peer *peer, const efac_header *header, efac_body body)
{
    efac_eager_first first;
    if (efac_body_take(&body, &first, sizeof first) && first.wants_ack) {
        return true;
    }
    const efac_peer_work *work = peer->work;
    if (work && !efac_list_empty(&work->sends)) {
        const efac_tx_op *next = EFAC_CONTAINER(work->sends.next, efac_request, link)->tx_op;
        if (next) {
            return next->id == header->sequence;
        }
    }
    return work && work->has_cut_send && work->cut_send == header->sequence;
}

static bool is_a_loss(const efac_peer *peer, int32_t rank)
{
    bool has_ended = peer->link == EFAC_LINK_SHM || efac_failure_is_an_end(peer->failure);
    return rank != EFAC_EXPENDABLE_RANK || !has_ended;
}

static size_t losses_in_batch(const efac_peer *peer, size_t count, efac_body body)
{
    for (efac_batch_entry entry; count > 0 && efac_body_take(&body, &entry, sizeof entry);) {
        size_t size = efac_min(entry.context_and_size % (1U << EFAC_BATCH_SIZE_BITS), body.size);
        body = (efac_body){body.bytes + size, body.size - size};
        count -= !is_a_loss(peer, entry.rank);
    }
    return count;
}

/* How many sends, reported complete, a packet begins. The others are counted as requests. */
static size_t completed_sends_in(const efac_peer *peer, const efac_packet *packet)
{
    efac_packet_type type = efac_packet_type_of(packet);
    if (type != EFAC_PACKET_EAGER && type != EFAC_PACKET_BATCH && type != EFAC_PACKET_EAGER_FIRST) {
        return 0;
    }
    efac_header header;
    size_t offset = efac_packet_header_offset(packet);
    memcpy(&header, packet->bytes + offset, sizeof header);
    efac_body body = {packet->bytes + offset + sizeof header,
                      packet->size - offset - sizeof header};
    if (type == EFAC_PACKET_EAGER) {
        return is_a_loss(peer, header.envelope.rank);
    }
    return type == EFAC_PACKET_BATCH ? losses_in_batch(peer, header.batch_count, body)
                                     : !outlasts_its_first(peer, &header, body);
}

void efac_packet_lost(efac_endpoint *endpoint, efac_peer *peer, const efac_packet *packet)
{
    efac_packet_type type = efac_packet_type_of(packet);
    size_t sends = completed_sends_in(peer, packet);
    if (sends == 0 && type != EFAC_PACKET_EAGER_FIRST && type != EFAC_PACKET_DATA &&
        type != EFAC_PACKET_HEADERLESS) {
        return;
    }
    endpoint->lost_sends += sends;
    endpoint->lost_data = true;
    if (efac_peer_failed(peer)) {
        efac_peer_report_failure(endpoint, peer);
    }
}

void efac_drop_queued_packet(efac_endpoint *endpoint, efac_peer *peer, efac_packet_copy *copy)
{
    efac_packet packet = efac_packet_in_copy(copy);
    efac_packet_lost(endpoint, peer, &packet);
    efac_list_remove(&copy->link);
    free(copy);
}

static void efac_drop_queued_packets(efac_endpoint *endpoint, efac_peer *peer)
{
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->packets) {
        efac_drop_queued_packet(endpoint, peer, EFAC_CONTAINER(link, efac_packet_copy, link));
    }
}

static size_t fail_queued_sends(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    size_t count = 0;
    while (!efac_list_empty(&peer->work->sends)) {
        efac_request *request =
            EFAC_CONTAINER(efac_list_pop(&peer->work->sends), efac_request, link);
        count += is_a_loss(peer, request->envelope.rank);
        if (request->tx_op) {
            peer->work->has_cut_send = true;
            peer->work->cut_send = request->tx_op->id;
            efac_tx_finish(endpoint, peer, request->tx_op, code);
        } else {
            efac_complete_send(endpoint, request, code);
        }
    }
    peer->obstacles &= ~EFAC_OBSTACLE_BACKLOG;
    return count;
}

static void fail_transfers(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    EFAC_LIST_FOREACH_SAFE (link, &peer->work->transfers) {
        efac_transfer *transfer = EFAC_CONTAINER(link, efac_transfer, link);
        if (transfer->methods->fail) {
            transfer->methods->fail(endpoint, peer, transfer, code);
        }
    }
}

static size_t fail_unanswered_sends(efac_endpoint *endpoint, efac_peer *peer, int code)
{
    size_t count = 0;
    for (; !efac_map_empty(&peer->work->tx_op); count++) {
        efac_tx_op *tx_op = EFAC_CONTAINER(peer->work->tx_op.first, efac_tx_op, node);
        efac_tx_finish(endpoint, peer, tx_op, code);
    }
    return count;
}

static bool needs_no_more_from_peer(const efac_rx_op *rx_op)
{
    if (rx_op->phase == EFAC_RX_READING) {
        return rx_op->read.in_flight > 0; /* their completions decide */
    }
    if (rx_op->phase == EFAC_RX_STRIPED) {
        return true; /* likewise */
    }
    return rx_op->phase == EFAC_RX_DATA && rx_op->arrived == rx_op->expected;
}

static void fail_receives(efac_endpoint *endpoint, efac_peer *peer)
{
    for (efac_map_node *node = peer->work->rx_op.first, *next; node; node = next) {
        next = efac_map_next(node);
        efac_rx_op *rx_op = EFAC_CONTAINER(node, efac_rx_op, node);
        if (needs_no_more_from_peer(rx_op)) {
            continue;
        }
        if (rx_op->request) {
            efac_peer_report_failure(endpoint, peer);
            efac_rx_finish(endpoint, rx_op, peer->failure);
        } else {
            rx_op->phase = EFAC_RX_FAILED;
        }
    }
}

static void count_lost_sends(efac_endpoint *endpoint, efac_peer *peer, size_t count)
{
    if (count > 0) {
        endpoint->lost_sends += count;
        efac_peer_report_failure(endpoint, peer);
    }
}

void efac_peer_fail_queued(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_drop_queued_packets(endpoint, peer);
    fail_transfers(endpoint, peer, peer->failure);
    count_lost_sends(endpoint, peer, fail_queued_sends(endpoint, peer, peer->failure));
}

static bool has_had_time_for_last_words(efac_peer *peer)
{
    efac_peer_work *work = peer->work;
    if (work->give_up_at_us == 0) {
        work->give_up_at_us = efac_now_us() + LAST_WORDS_US;
    }
    return efac_now_us() >= work->give_up_at_us;
}

void efac_peer_check_on(efac_endpoint *endpoint, efac_peer *peer)
{
    if (efac_peer_failed(peer) && !peer->work->drained && has_had_time_for_last_words(peer)) {
        peer->work->drained = true;
        efac_watchdog_fail_receives(endpoint, peer);
    }
    bool may_say_more =
        peer->link == EFAC_LINK_SRD && may_have_ended(peer->failure) && !peer->work->drained;
    if (efac_peer_failed(peer) && !may_say_more) {
        efac_peer_fail_queued(endpoint, peer);
        if (efac_is_multirail(peer) && peer->in_flight == 0) {
            efac_multirail_abandon(endpoint, peer, peer->failure);
        }
        count_lost_sends(endpoint, peer, fail_unanswered_sends(endpoint, peer, peer->failure));
        fail_receives(endpoint, peer);
        efac_rma_fail_unanswered(endpoint, peer, peer->failure);
    } else if (peer->link == EFAC_LINK_SHM && peer->shm.writer &&
               efac_shm_segment_is_closed(peer->shm.writer->segment)) {
        /* Only marked: it may have written once more since the links were seen empty. */
        efac_peer_fail(endpoint, peer, -FI_ENOENT, &ended);
    }
}

/* Failing the peer first keeps the stripes that end here from sending anything. */
static void abandon_paths(efac_endpoint *endpoint, efac_peer *peer)
{
    peer->obstacles |= EFAC_OBSTACLE_FAILED;
    peer->failure_reported = true;
    fail_transfers(endpoint, peer, -FI_ECANCELED);
    efac_multirail_abandon(endpoint, peer, -FI_ECANCELED);
}

void efac_peer_abandon(efac_endpoint *endpoint, efac_peer *peer)
{
    efac_peer_work *work = peer->work;
    if (!work) {
        return;
    }
    efac_drop_queued_packets(endpoint, peer);
    fail_queued_sends(endpoint, peer, -FI_ECANCELED);
    fail_unanswered_sends(endpoint, peer, -FI_ECANCELED);
    if (efac_is_multirail(peer)) {
        abandon_paths(endpoint, peer);
    }
    fail_transfers(endpoint, peer, -FI_ECANCELED);
    efac_rma_fail_unanswered(endpoint, peer, -FI_ECANCELED);
    while (!efac_map_empty(&work->rx_op)) {
        efac_rx_op *rx_op = EFAC_CONTAINER(work->rx_op.first, efac_rx_op, node);
        rx_op->request = NULL;
        efac_rx_finish(endpoint, rx_op, -FI_ECANCELED);
    }
    for (efac_map_node *node = work->early.first, *next; node; node = next) {
        next = efac_map_next(node);
        efac_map_remove(&work->early, node);
        free(EFAC_CONTAINER(node, efac_packet_copy, node));
    }
}
