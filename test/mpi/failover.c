/* Every kind of traffic at once, for as long as it takes a fault to strike and a while after. */
#include <stdio.h>
#include <stdlib.h>

#include "perf/pattern.h"
#include "test/mpi/message.h"
#include "test/softefa/softefa.h"

enum {
    ROUNDS_AFTER_FAULT = 2,
    MOST_ROUNDS = 200,
    MESSAGES_PER_ROUND = 12,
    ATOMICS_PER_TRANSFER = 2,
    SLOT_BYTES = 160 * 1024,
};

static const size_t message_sizes[] = {0, 12, 12, 3000, 6000, 48000, 48000, 200000, 300000};
static const size_t transfer_sizes[] = {8, 2000, 20000, SLOT_BYTES};
#define TRANSFERS COUNT_OF(transfer_sizes)

struct memory {
    uint64_t private_sum; /* one origin adds to it, and so knows each old value */
    uint64_t shared_sum;  /* all add to rank 0's */
    uint8_t put[TRANSFERS][SLOT_BYTES];
    uint8_t got[TRANSFERS][SLOT_BYTES];
};

struct job {
    int rank, size;
    int next, previous; /* on other nodes */
    uint64_t seed;
    uint64_t round;
    uint64_t additions;
    bool notifies;
    MPI_Win window;
};

static struct memory exposed, local;
static MPI_T_pvar_session session;
static MPI_T_pvar_handle notified_puts, notified_bytes;

static MPI_T_pvar_handle open_counter(const char *name)
{
    MPI_T_pvar_handle handle;
    int index;
    int count;
    CHECK_EQUAL(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count), MPI_SUCCESS);
    return handle;
}

static void open_notified_counters(void)
{
    int provided;
    CHECK_EQUAL(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_pvar_session_create(&session), MPI_SUCCESS);
    notified_puts = open_counter("btl_efa_notified_puts");
    notified_bytes = open_counter("btl_efa_notified_bytes");
}

static uint64_t read_counter(MPI_T_pvar_handle handle)
{
    unsigned long long value;
    CHECK_EQUAL(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return value;
}

/* Reading makes progress. A lost notification leaves the job to failover.tap's time limit. */
static void check_notified(const struct job *job, uint64_t rounds)
{
    uint64_t puts = job->notifies ? rounds * TRANSFERS : 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < puts; i++) {
        bytes += transfer_sizes[i % TRANSFERS];
    }
    while (read_counter(notified_puts) < puts) {
    }
    CHECK_EQUAL(read_counter(notified_puts), puts);
    CHECK_EQUAL(read_counter(notified_bytes), bytes);
}

/* The same at both ends, and different for each message of the job. */
static uint64_t pattern_of(const struct job *job, int source, size_t index)
{
    return ((job->seed * MOST_ROUNDS + job->round) * 64 + (uint64_t)source) * 64 + index;
}

static size_t size_of(uint64_t pattern)
{
    return message_sizes[(pattern * UINT64_C(0x9e3779b97f4a7c15) >> 40) % COUNT_OF(message_sizes)];
}

/* All have one tag, so only their order gives each receive its own size and pattern. */
static void post_receives(const struct job *job, struct batch *batch)
{
    for (size_t i = 0; i < MESSAGES_PER_ROUND; i++) {
        uint64_t pattern = pattern_of(job, job->previous, i);
        batch_recv(batch, size_of(pattern), pattern,
                   (struct envelope){job->previous, 0, MPI_COMM_WORLD});
    }
}

static void post_sends(const struct job *job, struct batch *batch, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++) {
        uint64_t pattern = pattern_of(job, job->rank, i);
        batch_send(batch, size_of(pattern), pattern,
                   (struct envelope){job->next, 0, MPI_COMM_WORLD});
    }
}

static void exchange_synchronously(const struct job *job)
{
    uint64_t incoming = pattern_of(job, job->previous, MESSAGES_PER_ROUND);
    uint64_t outgoing = pattern_of(job, job->rank, MESSAGES_PER_ROUND);
    struct message message = message_create(size_of(outgoing));
    MPI_Request request;
    message_fill(&message, outgoing);
    MPI_Issend(MESSAGE_ARGS(message), job->next, 0, MPI_COMM_WORLD, &request);
    recv_seeded(size_of(incoming), incoming, job->previous, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    message_destroy(&message);
}

static uint64_t put_pattern(const struct job *job, int origin, size_t slot)
{
    return pattern_of(job, origin, 32 + slot);
}

static uint64_t get_pattern(const struct job *job, int target, size_t slot)
{
    return pattern_of(job, target, 48 + slot);
}

static void put_and_get(const struct job *job, size_t slot)
{
    int bytes = (int)transfer_sizes[slot];
    MPI_Aint offset = (MPI_Aint)(slot * SLOT_BYTES);
    pattern_fill(local.put[slot], transfer_sizes[slot], put_pattern(job, job->rank, slot), 0);
    MPI_Put(local.put[slot], bytes, MPI_BYTE, job->next,
            (MPI_Aint)offsetof(struct memory, put) + offset, bytes, MPI_BYTE, job->window);
    MPI_Get(local.got[slot], bytes, MPI_BYTE, job->next,
            (MPI_Aint)offsetof(struct memory, got) + offset, bytes, MPI_BYTE, job->window);
}

static uint64_t add_one(const struct job *job, int target, size_t offset)
{
    uint64_t one = 1;
    uint64_t old;
    MPI_Fetch_and_op(&one, &old, MPI_UINT64_T, target, (MPI_Aint)offset, MPI_SUM, job->window);
    MPI_Win_flush_local(target, job->window);
    return old;
}

static void add(struct job *job)
{
    for (int i = 0; i < ATOMICS_PER_TRANSFER; i++, job->additions++) {
        CHECK_EQUAL(add_one(job, job->next, offsetof(struct memory, private_sum)), job->additions);
        add_one(job, 0, offsetof(struct memory, shared_sum));
    }
}

static void check_puts(const struct job *job)
{
    for (size_t slot = 0; slot < TRANSFERS; slot++) {
        size_t bytes = transfer_sizes[slot];
        uint64_t pattern = put_pattern(job, job->previous, slot);
        CHECK_EQUAL(pattern_match(exposed.put[slot], bytes, pattern, 0), bytes);
    }
}

static void check_window(const struct job *job)
{
    MPI_Win_sync(job->window);
    check_puts(job);
    for (size_t slot = 0; slot < TRANSFERS; slot++) {
        size_t bytes = transfer_sizes[slot];
        uint64_t pattern = get_pattern(job, job->next, slot);
        CHECK_EQUAL(pattern_match(local.got[slot], bytes, pattern, 0), bytes);
    }
    CHECK_EQUAL(exposed.private_sum, job->additions);
    CHECK_EQUAL(exposed.shared_sum, job->rank == 0 ? job->additions * (uint64_t)job->size : 0);
}

/* In every other round the messages arrive before their receives. */
static void run_round(struct job *job)
{
    struct batch batch = {0};
    bool expected = (job->seed + job->round) % 2;
    check_set_step("round %llu", (unsigned long long)job->round);
    for (size_t slot = 0; slot < TRANSFERS; slot++) {
        pattern_fill(exposed.got[slot], transfer_sizes[slot], get_pattern(job, job->rank, slot), 0);
    }
    if (expected) {
        post_receives(job, &batch);
    }
    MPI_Win_sync(job->window);
    MPI_Barrier(MPI_COMM_WORLD);
    for (size_t slot = 0; slot < TRANSFERS; slot++) {
        size_t share = MESSAGES_PER_ROUND / TRANSFERS;
        post_sends(job, &batch, slot * share, share);
        put_and_get(job, slot);
        add(job);
    }
    if (!expected) {
        post_receives(job, &batch);
    }
    exchange_synchronously(job);
    batch_wait(&batch);
    check_notified(job, job->round + 1);
    if (job->notifies) {
        check_puts(job); /* a notification alone must mean that the data is there */
    }
    MPI_Win_flush_all(job->window);
    MPI_Barrier(MPI_COMM_WORLD);
    check_window(job);
    job->round++;
}

static bool fault_has_struck(void)
{
    struct softefa_counts counts = softefa()->counts(NULL);
    int struck = counts.nic_deaths + counts.cut_links + counts.false_failures > 0;
    MPI_Allreduce(MPI_IN_PLACE, &struck, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return struck;
}

static void run_through_fault(struct job *job)
{
    while (!fault_has_struck()) {
        CHECK_THAT(job->round < MOST_ROUNDS - ROUNDS_AFTER_FAULT, "no fault has struck");
        run_round(job);
    }
    if (job->rank == 0) {
        printf("the fault struck in round %llu\n", (unsigned long long)job->round);
    }
    for (int i = 0; i < ROUNDS_AFTER_FAULT; i++) {
        run_round(job);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    check_set_case("failover");
    CHECK_THAT(argc == 4 && softefa(),
               "usage, under softefa-run: failover SEED RANKS_PER_NODE PUT_NOTIFY");
    struct job job = {.seed = strtoull(argv[1], NULL, 10), .notifies = argv[3][0] == '1'};
    int stride = (int)strtol(argv[2], NULL, 10);
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.size);
    job.next = (job.rank + stride) % job.size;
    job.previous = (job.rank + job.size - stride) % job.size;

    open_notified_counters();
    MPI_Win_create(&exposed, sizeof(exposed), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &job.window);
    MPI_Win_lock_all(0, job.window);
    run_through_fault(&job);
    MPI_Win_unlock_all(job.window);
    MPI_Win_free(&job.window);

    int extra;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &extra, MPI_STATUS_IGNORE);
    CHECK_THAT(!extra, "a message came twice");
    check_notified(&job, job.round);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    MPI_Finalize();
    return EXIT_SUCCESS;
}
