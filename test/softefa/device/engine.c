/* SPDX-License-Identifier: BSD-3-Clause */
#include "engine.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <time.h>

#include "context.h"
#include "cq.h"
#include "hold.h"
#include "qp.h"
#include "schedule.h"
#include "send_queue.h"
#include "transmit.h"
#include "wire.h"

enum {
    /* Threads sleep longer the more there are, so that together they wake at a steady rate. */
    NAP_NS_PER_CONTEXT = 250 * 1000,
    NAP_MAX_NS = 20 * 1000 * 1000,
    COLLECTION_INTERVAL_NS = 100 * 1000 * 1000,
    /* Clients that took this many steps during a nap need no help. */
    POLLED_ENOUGH_STEPS = 16,
    SPIN_NS_PER_POLL = 5 * 1000,
};

static _Atomic bool joined;

static void complete(struct qp *qp, struct cqe cqe)
{
    bool is_send = cqe.flags & CQE_SEND_QUEUE;

    qp->sq_completed += is_send;
    cq_push(&fabric->cqs[is_send ? qp->send_cq : qp->recv_cq], cqe);
}

static void run_due_request(struct qp *qp, struct request *request)
{
    uint32_t delay;

    if (request->leg != LEG_ARRIVED) {
        wire_carry(qp, request);
    }
    if (request->leg != LEG_ARRIVED) {
        schedule_postpone_due_until(request->wire_ns);
    } else if (transmit(qp, request, &delay)) {
        schedule_drop_due();
    } else {
        schedule_postpone_due(delay);
    }
}

static void run_due(struct event *event)
{
    struct qp *qp = &fabric->qps[event->qp];

    if (qp->epoch != event->qp_epoch || qp_context(qp)->dead) {
        schedule_drop_due();
    } else if (event->kind == EVENT_TRANSMIT) {
        run_due_request(qp, &event->request);
    } else if (event->kind == EVENT_ANSWER) {
        hold_completion(qp, event->cqe);
        schedule_drop_due();
    } else {
        complete(qp, event->cqe);
        schedule_drop_due();
    }
}

static void run_all_due(void)
{
    for (struct event *event = schedule_due(); event; event = schedule_due()) {
        run_due(event);
    }
}

static void step(void)
{
    send_queues_fetch();
    run_all_due();
    if (fabric->timers.count) {
        wire_advance_clock();
        while (schedule_wake_one()) {
            run_all_due();
        }
    }
    fabric->schedule.now++;
}

static bool has_work(void)
{
    return fabric->schedule.pending || send_queues_have_work();
}

/* Leaves the lock alone while everything waits for the wire. */
static bool has_work_now(void)
{
    return fabric->schedule.pending > fabric->timers.count || wire_has_work() ||
           send_queues_have_work();
}

__attribute__((noinline)) void softefa_engine_poll(void)
{
    if (joined && !fabric->knobs.manual && has_work_now() && fabric_trylock()) {
        int callers_errno = errno;
        hold_note_poll();
        step();
        fabric_unlock();
        errno = callers_errno;
    }
}

__attribute__((noinline)) bool softefa_engine_run(uint32_t steps)
{
    fabric_lock();
    for (uint32_t i = 0; i < steps && has_work(); i++) {
        hold_note_poll();
        step();
    }
    bool busy = has_work();
    fabric_unlock();
    return busy;
}

static uint64_t read_ns(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* A client that reads its CQ directly, outside Open MPI's progress, shows only by its CPU time. */
static void count_spinning_as_polls(void)
{
    static uint64_t counted_ns;

    if (!fabric->knobs.hold_burst || fabric->knobs.manual) {
        return;
    }
    uint64_t own_ns = read_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t clients_ns = read_ns(CLOCK_PROCESS_CPUTIME_ID) - own_ns;
    if (clients_ns >= counted_ns + SPIN_NS_PER_POLL && fabric_trylock()) {
        counted_ns = clients_ns;
        hold_note_poll();
        fabric_unlock();
    }
}

static void collect_dead_now_and_then(void)
{
    uint64_t now_ns = read_ns(CLOCK_MONOTONIC);

    if (now_ns >= fabric->next_collection_ns && fabric_trylock()) {
        fabric->next_collection_ns = now_ns + COLLECTION_INTERVAL_NS;
        context_collect_dead();
        fabric_unlock();
    }
}

/* One turn of the wheel outlasts any delay. The knob is read under the lock, so that no step
 * follows a switch to manual. */
static void catch_up(void)
{
    if (fabric->knobs.manual || !has_work_now() || !fabric_trylock()) {
        return;
    }
    for (uint32_t i = 0; i < FABRIC_WHEEL_STEPS && !fabric->knobs.manual && has_work_now(); i++) {
        step();
    }
    fabric_unlock();
}

/* Keeps traffic flowing while no client polls. */
static void *softefa_engine_thread(void *unused)
{
    (void)unused;
    for (;;) {
        uint64_t before = fabric->schedule.now;
        long nap_ns = (long)MAX(fabric->open_contexts, 1) * NAP_NS_PER_CONTEXT;

        nanosleep(&(struct timespec){.tv_nsec = MIN(nap_ns, NAP_MAX_NS)}, NULL);
        /* Clients that poll rarely must not stretch the delays, which count steps. */
        if (fabric->schedule.now - before < POLLED_ENOUGH_STEPS) {
            catch_up();
        }
        count_spinning_as_polls();
        collect_dead_now_and_then();
    }
    return NULL;
}

int engine_start_thread(void *(*body)(void *), const char *name)
{
    pthread_t thread;
    sigset_t all;
    sigset_t callers;

    /* The thread inherits this mask, and so takes none of the program's signals. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    int error = pthread_create(&thread, NULL, body, NULL);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (!error) {
        pthread_setname_np(thread, name);
        pthread_detach(thread);
    }
    return error;
}

/* Reports no events, so that Open MPI still yields when it is idle. */
static int poll_for_open_mpi(void)
{
    softefa_engine_poll();
    return 0;
}

/* A client that polls without locks passes through no other hook. */
static void join_open_mpi_progress(void)
{
    const int *initialized = dlsym(RTLD_DEFAULT, "opal_initialized");
    int (*add)(int (*)(void)) =
        (int (*)(int (*)(void)))dlsym(RTLD_DEFAULT, "opal_progress_register");

    if (add && initialized && *initialized > 0) {
        add(poll_for_open_mpi);
    }
}

int engine_join(void)
{
    if (atomic_exchange(&joined, true)) {
        return 0;
    }
    int error = engine_start_thread(softefa_engine_thread, "softefa");
    if (error) {
        joined = false;
        return error;
    }
    join_open_mpi_progress();
    return 0;
}

static void leave(void)
{
    joined = false;
}

__attribute__((constructor)) static void leave_in_forked_children(void)
{
    pthread_atfork(NULL, NULL, leave);
}
