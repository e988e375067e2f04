/* SPDX-License-Identifier: BSD-3-Clause */
/* Every attempt checks AH, keys and responder afresh: any of them may have gone meanwhile. */
#include "transmit.h"

#include <infiniband/verbs.h>
#include <sys/param.h>

#include "abi.h"
#include "ah.h"
#include "fault.h"
#include "hold.h"
#include "memory.h"
#include "qp.h"
#include "qp_state.h"
#include "receive.h"
#include "schedule.h"
#include "wire.h"

enum {
    /* With disorder on, an RDMA moves in up to this many pieces, none smaller than a page. */
    RDMA_MAX_PIECES = 16,
    RDMA_MIN_PIECE_BYTES = 4096,
    /* The wait after a refusal doubles from the first to the longest. */
    RNR_FIRST_DELAY_STEPS = 4,
    RNR_MAX_DOUBLINGS = 7,
};

_Static_assert((int)STATUS_SWALLOWED == (int)SOFTEFA_SWALLOW, "a knob may name it");

static enum status check_operation(const struct qp *qp, const struct wqe *wqe)
{
    const struct profile *profile = &qp_nic(qp)->profile;
    uint32_t inline_capacity = wqe_inline_capacity(qp->wqe_bytes);
    bool is_inline = wqe->kind & WQE_INLINE;

    switch (wqe_operation(wqe)) {
    case OP_SEND:
        return wqe->length <= (is_inline ? inline_capacity : WQE_SEND_SGES) ? STATUS_OK
                                                                            : STATUS_BAD_LENGTH;
    case OP_READ:
        if (!(profile->caps & ABI_CAP_READ) || is_inline || (wqe->kind & WQE_HAS_IMMEDIATE)) {
            return STATUS_UNSUPPORTED_OP;
        }
        break;
    case OP_WRITE:
        if (!(profile->caps & ABI_CAP_WRITE) || (is_inline && qp->wqe_bytes != WIDE_WQE_BYTES)) {
            return STATUS_UNSUPPORTED_OP;
        }
        break;
    default:
        return STATUS_UNSUPPORTED_OP;
    }
    bool fits = is_inline ? wqe->length <= inline_capacity && wqe->length == wqe->rdma.remote.length
                          : wqe->length == 1 && wqe->rdma.local.length == wqe->rdma.remote.length;
    return fits ? STATUS_OK : STATUS_BAD_LENGTH;
}

static enum status resolve_local(struct packet *packet)
{
    const struct wqe *wqe = packet->wqe;
    bool is_send = wqe_operation(wqe) == OP_SEND;
    const struct wqe_buffer *buffers = is_send ? wqe->buffers : &wqe->rdma.local;
    uint32_t access = wqe_operation(wqe) == OP_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
    uint32_t limit = is_send ? NIC_MAX_SEND_BYTES : NIC_MAX_RDMA_BYTES;

    if (wqe->kind & WQE_INLINE) {
        packet->local[0] = (struct region){NULL, (uintptr_t)wqe_inline_data(wqe), wqe->length};
        packet->bytes = wqe->length;
        return STATUS_OK;
    }
    for (uint16_t i = 0; i < wqe->length; i++) {
        if (buffers[i].length > limit - packet->bytes) {
            return STATUS_BAD_LENGTH;
        }
        if (!mr_resolve_local(packet->initiator->pd, buffers[i], access, &packet->local[i])) {
            return STATUS_BAD_LKEY;
        }
        packet->bytes += buffers[i].length;
    }
    return STATUS_OK;
}

/* Finds the responder. Whatever the network does to a packet belongs here. */
static enum status route(struct packet *packet, const struct request *request)
{
    const struct wqe *wqe = packet->wqe;

    if (!request->had_ah) {
        return STATUS_BAD_AH;
    }
    struct nic *nic = qp_nic(packet->initiator);
    struct ah *ah = &nic->ahs[wqe->ah];
    if (ah->epoch != request->ah_epoch) {
        return STATUS_FLUSHED;
    }
    enum status status = fault_on_path(nic, &fabric->nics[ah->remote_nic], wqe);
    ah->answered |= status != STATUS_SILENCE;
    if (status != STATUS_OK) {
        return status;
    }
    struct qp *responder = qp_with_number(&fabric->nics[ah->remote_nic], wqe->dest_qpn);
    if (!responder || !qp_can_receive(responder)) {
        return fault_gone_status();
    }
    if (responder->qkey != wqe->qkey) {
        nic->counts.wrong_qkeys++;
        return (enum status)knob_or(fabric->knobs.qkey_status, STATUS_BAD_DEST_QP);
    }
    packet->responder = responder;
    return STATUS_OK;
}

static enum status resolve_remote(const struct packet *packet, struct region *remote)
{
    const struct qp *responder = packet->responder;
    const struct wqe *wqe = packet->wqe;
    uint32_t access =
        wqe_operation(wqe) == OP_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;

    if (ah_number_for(qp_nic(responder), responder->pd, qp_nic(packet->initiator)) == AH_UNKNOWN) {
        return STATUS_UNKNOWN_PEER;
    }
    if ((wqe->kind & WQE_HAS_IMMEDIATE) &&
        responder->unsolicited_writes != packet->initiator->unsolicited_writes) {
        qp_nic(packet->initiator)->counts.flag_mismatches++;
        return (enum status)knob_or(fabric->knobs.mismatch_status, STATUS_FEATURE_MISMATCH);
    }
    return mr_resolve_remote(responder->pd, wqe->rdma.remote, access, remote) ? STATUS_OK
                                                                              : STATUS_BAD_RKEY;
}

static void plan_pieces(struct request *request, uint32_t bytes)
{
    /* Primes above RDMA_MAX_PIECES, so that each stride visits every piece. */
    static const uint8_t strides[] = {17, 19, 23, 31};

    request->pieces = 1;
    if (fabric->knobs.disorder) {
        request->pieces = (uint8_t)MAX(1, MIN(bytes / RDMA_MIN_PIECE_BYTES, RDMA_MAX_PIECES));
        request->first_piece = (uint8_t)random_below(request->pieces);
        request->piece_stride = strides[random_below(sizeof(strides))];
    }
}

static bool move_piece(const struct packet *packet, struct region remote, struct request *request)
{
    struct region local = packet->local[0];
    uint64_t piece =
        (request->first_piece + request->pieces_moved * request->piece_stride) % request->pieces;
    uint64_t start = piece * packet->bytes / request->pieces;
    uint32_t bytes = (uint32_t)((piece + 1) * packet->bytes / request->pieces - start);

    local.address += start;
    remote.address += start;
    local.length = remote.length = bytes;
    bool moved = wqe_operation(packet->wqe) == OP_READ ? dma_copy(&local, &remote, bytes)
                                                       : dma_copy(&remote, &local, bytes);
    request->pieces_moved += moved;
    return moved;
}

static enum status advance_rdma(const struct packet *packet, struct request *request)
{
    struct region remote;
    enum status status = resolve_remote(packet, &remote);

    if (status != STATUS_OK) {
        return status;
    }
    if (!request->pieces) {
        plan_pieces(request, packet->bytes);
    }
    if (request->pieces_moved < request->pieces && !move_piece(packet, remote, request)) {
        return fault_gone_status();
    }
    if (request->pieces_moved == request->pieces && (packet->wqe->kind & WQE_HAS_IMMEDIATE)) {
        return receive_write_immediate(packet);
    }
    return STATUS_OK;
}

static enum status attempt(struct packet *packet, struct request *request)
{
    if (packet->initiator->state == IBV_QPS_ERR || fault_is_dead(qp_nic(packet->initiator))) {
        return STATUS_FLUSHED;
    }
    if (request->fails_inside) {
        return STATUS_INTERNAL_ERROR;
    }
    enum status status = check_operation(packet->initiator, packet->wqe);
    if (status == STATUS_OK) {
        status = resolve_local(packet);
    }
    if (status == STATUS_OK) {
        status = route(packet, request);
    }
    if (status != STATUS_OK) {
        return status;
    }
    return wqe_operation(packet->wqe) == OP_SEND ? receive_message(packet)
                                                 : advance_rdma(packet, request);
}

/* A packet chosen for refusal stays refused until its retries run out, if they can. */
static bool retry_after_refusal(const struct qp *qp, struct request *request, uint32_t *delay)
{
    qp_nic(qp)->counts.rnr_refusals++;
    if (qp->rnr_retry == RNR_RETRY_FOREVER) {
        request->refuse = false;
    } else if (request->rnr_retries == qp->rnr_retry) {
        return false;
    }
    uint32_t first = knob_or(fabric->knobs.rnr_delay, RNR_FIRST_DELAY_STEPS);
    *delay = MIN(first << request->rnr_retries, FABRIC_LONGEST_WAIT) + schedule_delay();
    request->rnr_retries = MIN(request->rnr_retries + 1, RNR_MAX_DOUBLINGS);
    if (wire_is_on()) {
        wire_resend(request);
    }
    return true;
}

/* What the sender is told of the last attempt. */
static enum status reported(struct nic *nic, const struct request *request, enum status status)
{
    if (status == STATUS_SILENCE) {
        nic->counts.timeouts++;
        return nic->ahs[request->wqe.ah].answered ? STATUS_UNRESPONSIVE : STATUS_UNREACHABLE;
    }
    if (status == STATUS_OK && request->fails_falsely) {
        nic->counts.false_failures++;
        return (enum status)knob_or(fabric->knobs.false_status, STATUS_UNRESPONSIVE);
    }
    return status == STATUS_SWALLOWED ? STATUS_OK : status;
}

static void finish(struct qp *qp, const struct request *request, enum status status, uint32_t bytes)
{
    struct softefa_counts *counts = &qp_nic(qp)->counts;
    uint32_t operation = MIN(wqe_operation(&request->wqe), OP_WRITE);

    counts->bytes += status == STATUS_OK ? bytes : 0;
    counts->rnr_errors += status == STATUS_RNR;
    counts->other_errors += status != STATUS_OK && status != STATUS_RNR;
    counts->reordered += request->serial < qp->newest_finished;
    qp->newest_finished = MAX(qp->newest_finished, request->serial);

    struct cqe cqe = {
        .request_id = request->wqe.request_id,
        .status = status,
        .flags = (uint8_t)(CQE_SEND_QUEUE | operation << CQE_OPERATION_SHIFT),
    };
    if (wire_is_on()) {
        schedule_add_at(qp, (struct event){.kind = EVENT_ANSWER, .cqe = cqe},
                        wire_answer_ns(request));
    } else {
        hold_completion(qp, cqe);
    }
}

bool transmit(struct qp *qp, struct request *request, uint32_t *delay)
{
    struct packet packet = {.wqe = &request->wqe, .initiator = qp, .refuse = request->refuse};

    if (!request->started) {
        fault_start_request(qp_nic(qp), request);
    }
    enum status status = attempt(&packet, request);
    fault_strike(qp_nic(qp));

    if (status == STATUS_SILENCE && !request->waited) {
        request->waited = true;
        *delay = FABRIC_LONGEST_WAIT + schedule_delay();
        return false;
    }
    if (status == STATUS_RNR && retry_after_refusal(qp, request, delay)) {
        return false;
    }
    if (status == STATUS_OK && request->pieces_moved < request->pieces) {
        *delay = schedule_delay();
        return false;
    }
    finish(qp, request, reported(qp_nic(qp), request, status), packet.bytes);
    return true;
}
