/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A request books each link only when it reaches it, and timers fire in the order of their times,
 * so every link serves first come, first served. Each leg's time follows from the last leg's and
 * not from the clock: an engine that runs late delays a delivery, but not what is queued behind it.
 */
#include "wire.h"

#include <errno.h>
#include <sys/param.h>
#include <time.h>

#include "qp.h"

enum {
    NS_PER_US = 1000,
    NS_PER_SECOND = 1000 * 1000 * 1000,
};

static uint64_t real_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static uint64_t slowed_ns(double modelled_us)
{
    return (uint64_t)(modelled_us * NS_PER_US * fabric->knobs.wire.slow + 0.5);
}

/* One GB/s is 1000 bytes in a microsecond. */
static uint64_t transfer_ns(uint32_t bytes, double gb_per_second)
{
    return gb_per_second > 0 ? slowed_ns(bytes / gb_per_second / NS_PER_US) : 0;
}

static uint64_t latency_ns(void)
{
    return slowed_ns(fabric->knobs.wire.latency);
}

void wire_advance_clock(void)
{
    if (!fabric->knobs.manual) {
        fabric->wire_clock_ns = MAX(fabric->wire_clock_ns, real_ns());
    } else if (fabric->timers.count) {
        fabric->wire_clock_ns = MAX(fabric->wire_clock_ns, fabric->timers.earliest_ns);
    }
}

bool wire_has_work(void)
{
    return fabric->timers.count && real_ns() >= fabric->timers.earliest_ns;
}

/* The entry is not checked yet, so a bad one counts as no larger than a good one could be. */
static uint32_t payload_bytes(const struct wqe *wqe)
{
    uint64_t bytes = 0;

    if (wqe_operation(wqe) != OP_SEND) {
        return MIN(wqe->rdma.remote.length, NIC_MAX_RDMA_BYTES);
    }
    if (wqe->kind & WQE_INLINE) {
        return MIN(wqe->length, WIDE_WQE_INLINE_BYTES);
    }
    for (uint16_t i = 0; i < wqe->length && i < WQE_SEND_SGES; i++) {
        bytes += wqe->buffers[i].length;
    }
    return (uint32_t)MIN(bytes, NIC_MAX_SEND_BYTES);
}

static bool is_read(const struct request *request)
{
    return wqe_operation(&request->wqe) == OP_READ;
}

/* The NIC at which the payload leaves, or at which it enters. A read's flows to its initiator. */
static struct nic *end_of_path(const struct qp *qp, const struct request *request,
                               enum direction direction)
{
    struct nic *own = qp_nic(qp);
    bool is_own = (direction == INBOUND) == is_read(request);

    return is_own || !request->had_ah ? own : &fabric->nics[own->ahs[request->wqe.ah].remote_nic];
}

static uint64_t book(uint64_t *free_ns, uint64_t from_ns, uint64_t duration_ns)
{
    *free_ns = MAX(*free_ns, from_ns) + duration_ns;
    return *free_ns;
}

/* Books a NIC and its uplink from the request's time on. Returns when the last byte has passed. */
static uint64_t pass_through(const struct qp *qp, const struct request *request,
                             enum direction direction)
{
    const struct softefa_wire *wire = &fabric->knobs.wire;
    struct nic *nic = end_of_path(qp, request, direction);
    uint32_t number = INDEX_OF(nic, nics) % fabric->nics_per_host;
    struct nic *keeper = nic - number + fabric->uplink_of[number];
    uint32_t bytes = payload_bytes(&request->wqe);

    uint64_t port_ns =
        book(&nic->port_free_ns[direction], request->wire_ns, transfer_ns(bytes, wire->bandwidth));
    uint64_t uplink_ns = book(&keeper->uplink_free_ns[direction], request->wire_ns,
                              transfer_ns(bytes, wire->uplink));
    return MAX(port_ns, uplink_ns);
}

/* The receiver is busy with the payload while the sender is, so its turn begins that much before
 * the last byte has left. */
static void leave_sender(const struct qp *qp, struct request *request)
{
    uint64_t duration_ns = transfer_ns(payload_bytes(&request->wqe), fabric->knobs.wire.bandwidth);

    request->wire_ns = pass_through(qp, request, OUTBOUND) - duration_ns;
    request->leg = LEG_ENTERING;
}

/* Each hop holds a packet until it is whole. Later packets follow the first through the hops. */
static void enter_receiver(const struct qp *qp, struct request *request)
{
    double packets = MIN(1.0, (double)payload_bytes(&request->wqe) / NIC_MAX_SEND_BYTES);

    request->wire_ns = pass_through(qp, request, INBOUND) + latency_ns() +
                       slowed_ns(packets * fabric->knobs.wire.packet);
    request->leg = LEG_FLYING;
}

void wire_start(struct qp *qp, struct request *request)
{
    uint64_t now_ns = fabric->knobs.manual ? fabric->wire_clock_ns : real_ns();

    request->wire_ns = book(&qp->free_ns, now_ns, slowed_ns(fabric->knobs.wire.gap));
    request->wire_ns += is_read(request) ? latency_ns() : 0;
    request->leg = LEG_LEAVING;
}

void wire_carry(const struct qp *qp, struct request *request)
{
    if (request->wire_ns > fabric->wire_clock_ns) {
        return;
    }
    if (request->leg == LEG_LEAVING) {
        leave_sender(qp, request);
    } else if (request->leg == LEG_ENTERING) {
        enter_receiver(qp, request);
    } else {
        request->leg = LEG_ARRIVED;
    }
}

void wire_resend(struct request *request)
{
    request->wire_ns = fabric->wire_clock_ns + latency_ns();
    request->leg = LEG_LEAVING;
}

uint64_t wire_answer_ns(const struct request *request)
{
    return request->wire_ns + (is_read(request) ? 0 : latency_ns());
}

uint64_t wire_command_ns(uint64_t pages)
{
    return slowed_ns(fabric->knobs.wire.command + (double)pages * fabric->knobs.wire.page);
}

void wire_wait(uint64_t duration_ns)
{
    if (fabric->knobs.manual) {
        fabric_lock();
        fabric->wire_clock_ns += duration_ns;
        fabric_unlock();
        return;
    }
    uint64_t end_ns = real_ns() + duration_ns;
    struct timespec end = {(time_t)(end_ns / NS_PER_SECOND), (long)(end_ns % NS_PER_SECOND)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) {
    }
}
