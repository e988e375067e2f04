/* Two ranks of eight threads, in every kind of point-to-point call at once; threads.tap runs it. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "opal/mca/common/efa/common_efa_threads.h"
#include "test/mpi/message.h"

enum {
    THREADS = 8,
    BURST = 32,
    TAG_ACKNOWLEDGE = THREADS, /* plus the thread's number */
    TAG_UNUSED = 2 * THREADS,
    TAG_CONTESTED,
};

enum send_kind {
    SEND_STANDARD,
    SEND_SYNCHRONOUS,
    SEND_BUFFERED,
    SEND_PERSISTENT,
    SEND_FREED,
    SEND_KINDS
};

enum receive_kind {
    RECEIVE_BLOCKING,
    RECEIVE_TESTED,
    RECEIVE_PROBED,
    RECEIVE_CLAIMED,
    RECEIVE_CANCELLED,
    RECEIVE_KINDS
};

struct worker {
    pthread_t thread;
    int number;
    MPI_Comm own;
};

static char attached[16 * MIB];
static int peer;
static int rounds;
static atomic_int contested_seen[THREADS];

static void start_send(enum send_kind kind, struct message *message, struct envelope to,
                       MPI_Request *request)
{
    if (kind == SEND_SYNCHRONOUS) {
        MPI_Issend(MESSAGE_ARGS(*message), to.peer, to.tag, to.comm, request);
    } else if (kind == SEND_BUFFERED) {
        MPI_Ibsend(MESSAGE_ARGS(*message), to.peer, to.tag, to.comm, request);
    } else if (kind == SEND_PERSISTENT) {
        MPI_Send_init(MESSAGE_ARGS(*message), to.peer, to.tag, to.comm, request);
        MPI_Start(request);
    } else {
        MPI_Isend(MESSAGE_ARGS(*message), to.peer, to.tag, to.comm, request);
    }
    if (kind == SEND_FREED) {
        MPI_Request_free(request);
    }
}

static bool cancel(MPI_Request *request, MPI_Status *status)
{
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, status);
    MPI_Test_cancelled(status, &cancelled);
    return cancelled;
}

/* A cancel races with the message, and must either win or leave it whole. */
static void receive(enum receive_kind kind, struct message *message, struct envelope from,
                    MPI_Status *status)
{
    MPI_Request request;
    MPI_Message claimed;
    int done = 0;
    if (kind == RECEIVE_TESTED) {
        MPI_Irecv(MESSAGE_ARGS(*message), from.peer, from.tag, from.comm, &request);
        while (!done) {
            MPI_Test(&request, &done, status);
        }
    } else if (kind == RECEIVE_CLAIMED) {
        MPI_Mprobe(from.peer, from.tag, from.comm, &claimed, status);
        done = MPI_Mrecv(MESSAGE_ARGS(*message), &claimed, status) == MPI_SUCCESS;
    } else if (kind == RECEIVE_CANCELLED) {
        MPI_Irecv(MESSAGE_ARGS(*message), from.peer, from.tag, from.comm, &request);
        done = !cancel(&request, status);
    } else if (kind == RECEIVE_PROBED) {
        MPI_Probe(from.peer, from.tag, from.comm, status);
        check_status(status, peer, status->MPI_TAG, message->bytes);
    }
    if (!done) {
        MPI_Recv(MESSAGE_ARGS(*message), from.peer, from.tag, from.comm, status);
    }
}

static int draw(unsigned *seed, int bound)
{
    return rand_r(seed) % bound;
}

/* A thread and its twin on the other rank draw the same numbers. */
static void exchange(const struct worker *worker, unsigned *seed)
{
    size_t bytes = protocol_sizes[draw(seed, PROTOCOL_COUNT)];
    struct shape shape = draw(seed, 3) ? (struct shape){0} : (struct shape){.block = 6, .gap = 2};
    bool shared = draw(seed, 2);
    struct envelope to = {peer, worker->number, shared ? MPI_COMM_WORLD : worker->own};
    struct envelope from = shared ? to : (struct envelope){MPI_ANY_SOURCE, MPI_ANY_TAG, to.comm};
    uint64_t pattern = *seed;
    struct message out = message_create_shaped(bytes, &shape);
    struct message in = message_create_shaped(bytes, &shape);
    message_fill(&out, pattern + (uint64_t)peer);

    MPI_Request request;
    MPI_Status status;
    start_send((enum send_kind)draw(seed, SEND_KINDS), &out, to, &request);
    receive((enum receive_kind)draw(seed, RECEIVE_KINDS), &in, from, &status);
    opal_common_efa_take_over();
    check_status(&status, peer, to.tag, bytes);
    message_expect(&in, bytes, pattern + (uint64_t)(1 - peer));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL) {
        MPI_Request_free(&request);
    }
    /* Only this tells that a freed request's buffer is ours again. */
    int tag = TAG_ACKNOWLEDGE + worker->number;
    MPI_Sendrecv(NULL, 0, MPI_BYTE, peer, tag, NULL, 0, MPI_BYTE, peer, tag, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    opal_common_efa_take_over();
    message_destroy(&out);
    message_destroy(&in);
}

/* All threads claim from one tag. Each message must go to exactly one of them. */
static void contest(const struct worker *worker)
{
    int sender;
    MPI_Message claimed;
    MPI_Send(&worker->number, 1, MPI_INT, peer, TAG_CONTESTED, MPI_COMM_WORLD);
    MPI_Mprobe(MPI_ANY_SOURCE, TAG_CONTESTED, MPI_COMM_WORLD, &claimed, MPI_STATUS_IGNORE);
    MPI_Mrecv(&sender, 1, MPI_INT, &claimed, MPI_STATUS_IGNORE);
    opal_common_efa_take_over();
    CHECK(sender >= 0 && sender < THREADS);
    contested_seen[sender]++;
}

static void cancel_unmatched(void)
{
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, TAG_UNUSED, MPI_COMM_WORLD, &request);
    CHECK(cancel(&request, &status));
}

/* Requests that one thread frees just as another completes them. */
static void burst(const struct worker *worker, int round)
{
    int out[BURST];
    int in[BURST];
    MPI_Request sends[BURST];
    MPI_Request receives[BURST];
    for (int i = 0; i < BURST; i++) {
        out[i] = (round * BURST + i) * THREADS + worker->number;
        MPI_Irecv(&in[i], 1, MPI_INT, peer, worker->number, MPI_COMM_WORLD, &receives[i]);
        MPI_Issend(&out[i], 1, MPI_INT, peer, worker->number, MPI_COMM_WORLD, &sends[i]);
    }
    for (int i = 0; i < BURST; i++) {
        for (int done = 0; !done;) {
            MPI_Test(&sends[i], &done, MPI_STATUS_IGNORE);
        }
    }
    MPI_Waitall(BURST, receives, MPI_STATUSES_IGNORE);
    opal_common_efa_take_over();
    for (int i = 0; i < BURST; i++) {
        CHECK_EQUAL(in[i], out[i]);
    }
}

/* A thread restarts its send while the one that completed it may still be inside pml/cm. */
static void restart(const struct worker *worker)
{
    int out;
    int in;
    MPI_Request send;
    MPI_Request receive;
    MPI_Ssend_init(&out, 1, MPI_INT, peer, worker->number, worker->own, &send);
    MPI_Request original = send;
    for (out = 0; out < BURST; out++) {
        MPI_Irecv(&in, 1, MPI_INT, peer, worker->number, worker->own, &receive);
        MPI_Start(&send);
        CHECK(send == original);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
        opal_common_efa_take_over();
        CHECK_EQUAL(in, out);
    }
    MPI_Request_free(&send);
}

static void *work(void *argument)
{
    const struct worker *worker = argument;
    unsigned seed = (unsigned)worker->number;
    for (int round = 0; round < rounds; round++) {
        exchange(worker, &seed);
        contest(worker);
        cancel_unmatched();
        burst(worker, round);
        restart(worker);
    }
    return NULL;
}

/*
 * On a stack of our own. glibc discards any other as the thread ends, and Open MPI's memory hook
 * then runs instrumented code in a thread that ThreadSanitizer has already taken down.
 */
static void start_worker(struct worker *worker)
{
    static _Alignas(64) char stacks[THREADS][4 * MIB];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK_EQUAL(pthread_attr_setstack(&attributes, stacks[worker->number], sizeof(stacks[0])), 0);
    CHECK_EQUAL(pthread_create(&worker->thread, &attributes, work, worker), 0);
    pthread_attr_destroy(&attributes);
}

#ifdef __SANITIZE_THREAD__
int __interceptor_munmap(void *address, size_t size);

/*
 * ThreadSanitizer unmaps memory while it weighs a report. Open MPI's hook would then run our code
 * inside the sanitizer, where locks go unseen and may deadlock. So that memory stays.
 */
__attribute__((no_sanitize_thread)) int munmap(void *address, size_t size)
{
    Dl_info caller = {0};
    Dl_info sanitizer = {0};
    dladdr(__builtin_return_address(0), &caller);
    dladdr(__interceptor_munmap, &sanitizer);
    return caller.dli_fbase == sanitizer.dli_fbase ? 0 : __interceptor_munmap(address, size);
}
#endif

int main(int argc, char **argv)
{
    int provided;
    int rank;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    rounds = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 0;
    CHECK_THAT(rounds > 0, "Usage: threads ROUNDS, on two ranks");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    peer = 1 - rank;
    MPI_Buffer_attach(attached, sizeof(attached));

    struct worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i].number = i;
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].own);
    }
    check_set_case("threads");
    for (int i = 0; i < THREADS; i++) {
        start_worker(&workers[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQUAL(contested_seen[i], rounds);
        MPI_Comm_free(&workers[i].own);
    }
    void *detached;
    int size;
    MPI_Buffer_detach(&detached, &size);
    printf("rank %d passed\n", rank);
    MPI_Finalize();
    return 0;
}
