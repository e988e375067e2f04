/* Jobs that hang or crawl in known ways, for why.tap. Most have four ranks, and never end. */
#include "ompi_config.h"

#include "ompi/mca/pml/pml.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test/mpi/harness.h"
#include "test/softefa/softefa.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
/* Would clear a terminal, end a JSON string and break a line; the last byte is not UTF-8. */
#define AWKWARD_NAME "h\xc3\xa4lo\x1b[2J\"\\\n%s\xff"

static int rank;
static int size;
static int last;
static const char *release_path; /* a file that the test makes to let the job go on */
static char payload[MIB] = "SECRET PAYLOAD";

static bool is_released(void)
{
    return access(release_path, F_OK) == 0;
}

static void sleep_until_released(void)
{
    while (!is_released()) {
        usleep(50000);
    }
}

static void compute_until_released(void)
{
    while (!is_released()) {
    }
}

static void receive(int source, int tag)
{
    MPI_Recv(payload, 16, MPI_CHAR, source, tag, WORLD, IGNORE);
}

static void send_to(int destination, int tag)
{
    MPI_Send(payload, 16, MPI_CHAR, destination, tag, WORLD);
}

/* ---- Messages ---- */

static void cycle(void)
{
    if (rank == 1 || rank == last) {
        receive(rank == 1 ? last : 1, 7);
    }
    MPI_Barrier(WORLD);
}

static void ring_of_sends(void)
{
    MPI_Send(payload, sizeof payload, MPI_CHAR, (rank + 1) % size, 7, WORLD);
}

/* The deadlock is certain, although rank 0 goes on. */
static void cycle_beside_work(void)
{
    if (rank == 1 || rank == last) {
        MPI_Ssend(payload, 16, MPI_CHAR, rank == 1 ? last : 1, 7, WORLD);
    }
    if (rank == 0) {
        sleep_until_released();
    }
}

static void wrong_tag(void)
{
    if (rank == 0) {
        send_to(last, 41);
    } else if (rank == last) {
        receive(0, 42);
    }
}

/* The report must pick out the awaited receive, and not the first. */
static void wrong_source(void)
{
    MPI_Request requests[2];
    if (rank == 0) {
        send_to(last, 42);
    } else if (rank == last) {
        MPI_Irecv(payload, 1, MPI_CHAR, 0, 5, WORLD, &requests[0]);
        MPI_Irecv(payload, 16, MPI_CHAR, 1, 42, WORLD, &requests[1]);
        MPI_Waitall(1, &requests[1], MPI_STATUSES_IGNORE);
        MPI_Wait(&requests[0], IGNORE);
    }
    MPI_Barrier(WORLD);
}

static void wrong_communicator(void)
{
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    MPI_Comm_set_name(other, AWKWARD_NAME);
    if (rank == 0) {
        send_to(last, 42);
    } else if (rank == last) {
        MPI_Probe(0, 42, other, IGNORE);
    }
}

static void any_source(void)
{
    MPI_Request request;
    if (rank == last) {
        MPI_Irecv(payload, 1, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        MPI_Wait(&request, IGNORE);
    }
}

/* Each rank also has an unrelated receive from its neighbour. */
static void wait_beside_early_receive(void)
{
    MPI_Request early, wanted;
    MPI_Irecv(payload, 1, MPI_CHAR, rank ^ 1, 99, WORLD, &early);
    MPI_Irecv(payload + 1, 1, MPI_CHAR, rank ^ 2, 7, WORLD, &wanted);
    MPI_Wait(&wanted, IGNORE);
    MPI_Wait(&early, IGNORE);
}

static void unreceived_bsend(void)
{
    static char attached[2 * sizeof payload];
    MPI_Buffer_attach(attached, sizeof attached);
    if (rank == 0) {
        MPI_Bsend(payload, sizeof payload, MPI_CHAR, last, 7, WORLD);
    }
}

/* ---- Collectives and locks ---- */

static void not_entered(void)
{
    int sum = 1;
    if (rank == 2) {
        sleep_until_released();
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQUAL(sum, size);
}

static void wrong_collective(void)
{
    if (rank == 2) {
        MPI_Gather(MPI_IN_PLACE, 1, MPI_CHAR, payload, 1, MPI_CHAR, rank, WORLD);
    } else {
        MPI_Barrier(WORLD);
    }
}

/* Rank 1 has the lock of rank 0, and the last rank wants it. */
static void hold_lock(MPI_Win window, void (*meanwhile)(void))
{
    MPI_Win_set_name(window, "queue");
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Win_flush(0, window);
        send_to(last, 1);
        meanwhile();
    } else if (rank == last) {
        receive(1, 1);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        MPI_Get(payload, 1, MPI_CHAR, 0, 0, 1, MPI_CHAR, window);
    }
    if (rank == 1 || rank == last) {
        MPI_Win_unlock(0, window);
    }
    MPI_Win_free(&window);
}

static void created_lock(void)
{
    static char memory[8];
    MPI_Win window;
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &window);
    hold_lock(window, sleep_until_released);
}

static void receive_from_last(void)
{
    receive(last, 2);
}

/* On one node this window is osc/sm's. */
static void allocated_lock(void)
{
    void *memory;
    MPI_Win window;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &memory, &window);
    hold_lock(window, receive_from_last);
}

/* ---- Ranks and links ---- */

static void wait_for_last(void (*delay)(void))
{
    if (rank == last) {
        delay();
        send_to(0, 3);
    } else if (rank == 0) {
        receive(last, 3);
    }
}

static void computing(void)
{
    wait_for_last(compute_until_released);
}

static void stop(void)
{
    raise(SIGSTOP);
}

static void stopped(void)
{
    wait_for_last(stop);
}

static void die(void)
{
    raise(SIGKILL);
}

/* Errors return, and a receive from any rank keeps waiting, so that the job outlives its losses. */
static void outlive(void (*harm)(void))
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == last) {
        receive(0, 1);
        harm();
    } else if (rank == 0) {
        send_to(last, 1);
    }
    receive(MPI_ANY_SOURCE, 3);
}

static void died(void)
{
    outlive(die);
}

static void cut_link(void)
{
    struct softefa_knobs knobs = softefa()->knobs();
    struct softefa_fault *fault = &knobs.faults[SOFTEFA_UNREACHABLE];
    fault->armed = true;
    snprintf(fault->host, sizeof fault->host, "%s", getenv("SOFTEFA_HOST"));
    softefa()->set_knobs(knobs);
    send_to(0, 4);
}

static void cut_path(void)
{
    outlive(cut_link);
}

/* Rank 0 takes in messages until it has throttled their sender, and then leaves MPI. */
static void throttled(void)
{
    counters_open();
    uint64_t before = counter("throttled_peers");
    MPI_Barrier(WORLD);
    for (int flag; rank == 0 && counter("throttled_peers") == before;) {
        MPI_Iprobe(last, 9, WORLD, &flag, IGNORE);
    }
    while (rank == last) {
        MPI_Send(payload, 1024, MPI_CHAR, 0, 8, WORLD);
    }
    sleep_until_released();
}

/* ---- Healthy jobs ---- */

/* One step of a ring and a sum, whose results are checked. Returns whether to go on. */
static bool exchange(int step)
{
    static int out[32 * KIB];
    static int in[COUNT_OF(out)];
    int count = step % 8 ? 2 : (int)COUNT_OF(out);
    int before = (rank + last) % size;
    out[0] = out[count - 1] = step * size + rank;
    MPI_Sendrecv(out, count, MPI_INT, (rank + 1) % size, 0, in, count, MPI_INT, before, 0, WORLD,
                 IGNORE);
    CHECK(in[0] == step * size + before && in[count - 1] == in[0]);
    int sums[] = {step + rank, rank == 0 && is_released()};
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQUAL(sums[0], size * step + size * last / 2);
    return sums[1] == 0;
}

static void healthy(void)
{
    for (int step = 0; exchange(step); step++) {
    }
}

static void slow_rank(void)
{
    for (int step = 0; exchange(step); step++) {
        usleep(rank == 2 ? 40000 : 0);
    }
}

/* Rank 0 repeats a call that polls but needs no peer. It has requests that the others hold up. */
static void repeat_local_call(void (*call)(MPI_Request *unrelated))
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    if (rank == 0) {
        MPI_Irecv(payload + 64, 16, MPI_CHAR, 1, 2, WORLD, &requests[0]);
        MPI_Ibarrier(WORLD, &requests[1]);
        while (!is_released()) {
            call(&requests[0]);
        }
        send_to(1, 1);
    } else {
        receive(0, 1);
        send_to(0, 2);
        MPI_Ibarrier(WORLD, &requests[1]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void duplicate_self(__attribute__((unused)) MPI_Request *unrelated)
{
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_free(&copy);
}

static void scan_self(MPI_Request *unrelated)
{
    int index;
    MPI_Request requests[] = {*unrelated, MPI_REQUEST_NULL};
    MPI_Iscan(payload, payload + 8, 1, MPI_BYTE, MPI_BOR, MPI_COMM_SELF, &requests[1]);
    MPI_Waitany(2, requests, &index, IGNORE);
    CHECK_EQUAL(index, 1);
}

static void local_duplicates(void)
{
    repeat_local_call(duplicate_self);
}

static void local_waits(void)
{
    repeat_local_call(scan_self);
}

/* ---- Endings ---- */

static void exchange_and_wait(void (*end)(void))
{
    exchange(0);
    MPI_Barrier(WORLD);
    wait_for_last(end);
    MPI_Barrier(WORLD);
}

static void abort_job(void)
{
    MPI_Abort(WORLD, 3);
}

static void aborted(void)
{
    exchange_and_wait(abort_job);
}

static void announce_and_sleep(void)
{
    puts("asleep");
    fflush(stdout);
    sleep_until_released();
}

static void overdue(void)
{
    exchange_and_wait(announce_and_sleep);
}

/* Throttles a sender, registers buffers afresh, and plants retransmissions in the device's files.
 */
static void wasteful(void)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/class/infiniband/efa_0/ports/1/hw_counters/retrans_pkts",
             getenv("SYSFS_PATH"));
    FILE *count = rank == 0 ? fopen(path, "w") : NULL;
    CHECK(rank != 0 || (count && fputs("12\n", count) >= 0 && fclose(count) == 0));
    for (int i = 0; i < 200; i++) {
        if (rank == last) {
            MPI_Send(payload, 1024, MPI_CHAR, 0, i < 199 ? 8 : 9, WORLD);
        } else if (rank == 0) {
            MPI_Recv(payload, 1024, MPI_CHAR, last, i == 0 ? 9 : 8, WORLD, IGNORE);
        }
    }
    for (int i = 0; i < 40 && (rank == 0 || rank == last); i++) {
        MPI_Sendrecv_replace(payload, sizeof payload, MPI_CHAR, last - rank, 0, last - rank, 0,
                             WORLD, IGNORE);
    }
    MPI_Barrier(WORLD);
}

static void dump(void)
{
    MPI_Request requests[2];
    if (rank == 0) {
        MPI_Irecv(payload + 64, 8, MPI_CHAR, MPI_ANY_SOURCE, 5, WORLD, &requests[0]);
        MPI_Issend(payload, 16, MPI_CHAR, last, 6, WORLD, &requests[1]);
        MPI_Probe(last, 7, WORLD, IGNORE);
        CHECK_EQUAL(mca_pml.pml_dump(WORLD, 1), MPI_SUCCESS);
        send_to(last, 1);
        MPI_Recv(payload + 128, 16, MPI_CHAR, last, 7, WORLD, IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else if (rank == last) {
        send_to(0, 7);
        receive(0, 1);
        receive(0, 6);
        MPI_Send(payload, 8, MPI_CHAR, 0, 5, WORLD);
    }
}

#define SCENE(name) \
    {               \
#name, name \
    }

static const struct scene {
    const char *name;
    void (*play)(void);
} scenes[] = {SCENE(cycle),
              SCENE(ring_of_sends),
              SCENE(cycle_beside_work),
              SCENE(wrong_tag),
              SCENE(wrong_source),
              SCENE(wrong_communicator),
              SCENE(any_source),
              SCENE(not_entered),
              SCENE(wrong_collective),
              SCENE(created_lock),
              SCENE(allocated_lock),
              SCENE(computing),
              SCENE(stopped),
              SCENE(died),
              SCENE(cut_path),
              SCENE(throttled),
              SCENE(healthy),
              SCENE(slow_rank),
              SCENE(aborted),
              SCENE(overdue),
              SCENE(wasteful),
              SCENE(dump),
              SCENE(wait_beside_early_receive),
              SCENE(unreceived_bsend),
              SCENE(local_duplicates),
              SCENE(local_waits)};

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, argc > 3 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    last = size - 1;
    CHECK_THAT(argc >= 3, "usage: why-scenes RELEASE_FILE SCENE [threads]");
    release_path = argv[1];
    const struct scene *scene = scenes;
    while (strcmp(scene->name, argv[2]) != 0) {
        CHECK_THAT(++scene < scenes + COUNT_OF(scenes), "there is no scene %s", argv[2]);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        puts("playing");
        fflush(stdout);
    }
    scene->play();
    MPI_Finalize();
    if (rank == 0) {
        puts("finished");
    }
    return 0;
}
