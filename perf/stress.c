/* The scenarios of perf/load. Each prints its figures on one line, as NAME=VALUE. */
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SENDER,
    RECEIVER
};
enum {
    LAST_TAG,
    DATA_TAG
};

#define PROBES_PER_MESSAGE 8
#define GATHERED_BYTES (8 << 20)

static int rank;
static int ranks;

_Noreturn static void fail(const char *text)
{
    fprintf(stderr, "stress: %s\n", text);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

/* Touched, so that its pages are not taken for the transport's. */
static void *allocate(int count, size_t size)
{
    void *memory = malloc((size_t)count * size);
    if (!memory) {
        fail("out of memory. Fix: give perf/load --divide.");
    }
    return memset(memory, 1, (size_t)count * size);
}

static double mib_in(const char *path, const char *field)
{
    char line[256];
    double kib = -1;
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file)) {
        if (strncmp(line, field, strlen(field)) == 0) {
            kib = strtod(line + strlen(field), NULL);
        }
    }
    if (!file || fclose(file) != 0 || kib < 0) {
        fail("cannot read the memory in use from /proc/self. Fix: run on Linux 5.3 or newer.");
    }
    return kib / 1024;
}

static double own_mib(const char *field)
{
    return mib_in("/proc/self/smaps_rollup", field);
}

/* The most that has ever been resident. */
static double peak_mib(void)
{
    return mib_in("/proc/self/status", "VmHWM:");
}

static void send_value(int64_t value, int tag)
{
    MPI_Send(&value, 1, MPI_INT64_T, 1 - rank, tag, MPI_COMM_WORLD);
}

static int64_t receive_value(int tag)
{
    int64_t value;
    MPI_Recv(&value, 1, MPI_INT64_T, 1 - rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return value;
}

static void expect(int64_t value, int64_t wanted)
{
    if (value != wanted) {
        fail("a message arrived with another's data");
    }
}

static void flood(int count)
{
    double before = own_mib("Rss:");
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == SENDER) {
        for (int i = 0; i < count; i++) {
            send_value(i, DATA_TAG);
        }
        send_value(0, LAST_TAG);
        return;
    }
    receive_value(LAST_TAG);
    double peak = own_mib("Rss:");
    for (int i = 0; i < count; i++) {
        expect(receive_value(DATA_TAG), i);
    }
    printf("growth=%.1f kept=%.1f\n", peak - before, own_mib("Rss:") - before);
}

/*
 * The receiver looks for a message that never comes before it takes each one. That lets in many for
 * each one taken, and makes it index them.
 */
static void flood_slow_receiver(int count, int tags)
{
    double before = own_mib("Rss:");
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) {
        if (rank == SENDER) {
            send_value(i, DATA_TAG + i % tags);
            continue;
        }
        for (int probes = 0, found; probes < PROBES_PER_MESSAGE; probes++) {
            MPI_Iprobe(MPI_ANY_SOURCE, LAST_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        }
        expect(receive_value(DATA_TAG + i % tags), i);
    }
    if (rank == RECEIVER) {
        printf("growth=%.1f\n", peak_mib() - before);
    }
}

static void slow_flood(int count)
{
    flood_slow_receiver(count, 1);
}

static void slow_flood_of_tags(int count)
{
    flood_slow_receiver(count, count);
}

static void reverse_posted(int count)
{
    int64_t *values = allocate(count, sizeof *values);
    MPI_Request *requests = allocate(count, sizeof(MPI_Request));
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; rank == RECEIVER && i < count; i++) {
        MPI_Irecv(&values[i], 1, MPI_INT64_T, SENDER, DATA_TAG + i, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = count - 1; rank == SENDER && i >= 0; i--) {
        send_value(i, DATA_TAG + i);
    }
    if (rank == RECEIVER) {
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        printf("seconds=%f\n", MPI_Wtime() - start);
        for (int i = 0; i < count; i++) {
            expect(values[i], i);
        }
    }
    free(requests);
    free(values);
}

static void reverse_unexpected(int count)
{
    double before = own_mib("Rss:");
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    if (rank == SENDER) {
        for (int i = 0; i < count; i++) {
            send_value(i, DATA_TAG + i);
        }
        send_value(0, LAST_TAG);
        return;
    }
    receive_value(LAST_TAG);
    for (int i = count - 1; i >= 0; i--) {
        expect(receive_value(DATA_TAG + i), i);
    }
    double seconds = MPI_Wtime() - start;
    printf("seconds=%f growth=%.1f\n", seconds, peak_mib() - before);
}

/* The last message has another tag, and must still come last to a receive for any tag. */
static void outstanding_isends(int count)
{
    int64_t *values = allocate(count, sizeof *values);
    MPI_Request *requests = allocate(count, sizeof(MPI_Request));
    for (int i = 0; rank == SENDER && i < count; i++) {
        values[i] = i;
        MPI_Isend(&values[i], 1, MPI_INT64_T, RECEIVER, i < count - 1 ? DATA_TAG : LAST_TAG,
                  MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == SENDER) {
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    } else {
        int misplaced = 0;
        for (int i = 0; i < count; i++) {
            misplaced += receive_value(MPI_ANY_TAG) != i;
        }
        printf("misplaced=%d\n", misplaced);
    }
    free(requests);
    free(values);
}

static void ping_pong(int count)
{
    for (int i = 0; i < count; i++) {
        if (rank == SENDER) {
            send_value(i, DATA_TAG);
        }
        expect(receive_value(DATA_TAG), i);
        if (rank == RECEIVER) {
            send_value(i, DATA_TAG);
        }
    }
}

/* Every rank sends to every other itself, which MPI_Alltoall need not do. */
static void all_to_all(int rounds, int bytes)
{
    uint8_t *out = allocate(1, (size_t)bytes);
    uint8_t *in = allocate(ranks, (size_t)bytes);
    MPI_Request *requests = allocate(2 * ranks, sizeof(MPI_Request));
    for (int round = 0; round < rounds; round++) {
        for (int peer = 0; peer < ranks; peer++) {
            MPI_Irecv(in + (size_t)peer * bytes, bytes, MPI_BYTE, peer, DATA_TAG, MPI_COMM_WORLD,
                      &requests[peer]);
            MPI_Isend(out, bytes, MPI_BYTE, peer, DATA_TAG, MPI_COMM_WORLD,
                      &requests[ranks + peer]);
        }
        MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    double mine = own_mib("Pss_Shmem:");
    double all;
    MPI_Allreduce(&mine, &all, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("shared=%.1f\n", all);
    }
    free(requests);
    free(in);
    free(out);
}

static void all_to_all_small(int rounds)
{
    all_to_all(rounds, 64);
}

/* Large enough to touch every page of the queues and rings. */
static void all_to_all_pages(int rounds)
{
    all_to_all(rounds, 4096);
}

/* Rank 0 has its receives posted, or nearly, when the others send. */
static void gather(int rounds)
{
    uint8_t *data = allocate(rank == 0 ? ranks : 1, GATHERED_BYTES);
    MPI_Request *requests = allocate(ranks, sizeof(MPI_Request));
    for (int round = 0; round < rounds; round++) {
        for (int from = 1; rank == 0 && from < ranks; from++) {
            MPI_Irecv(data + (size_t)from * GATHERED_BYTES, GATHERED_BYTES, MPI_BYTE, from,
                      DATA_TAG, MPI_COMM_WORLD, &requests[from - 1]);
        }
        if (rank == 0) {
            MPI_Waitall(ranks - 1, requests, MPI_STATUSES_IGNORE);
        } else {
            MPI_Send(data, GATHERED_BYTES, MPI_BYTE, 0, DATA_TAG, MPI_COMM_WORLD);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    free(requests);
    free(data);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(int count);
        bool any_ranks;
    } scenarios[] = {
        {"flood", flood, false},
        {"slow-flood", slow_flood, false},
        {"slow-flood-of-tags", slow_flood_of_tags, false},
        {"gather", gather, true},
        {"reverse-posted", reverse_posted, false},
        {"reverse-unexpected", reverse_unexpected, false},
        {"isends", outstanding_isends, false},
        {"ping-pong", ping_pong, false},
        {"all-to-all-small", all_to_all_small, true},
        {"all-to-all-pages", all_to_all_pages, true},
    };
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    for (size_t i = 0; count > 0 && count < INT32_MAX && i < sizeof scenarios / sizeof scenarios[0];
         i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0 && (ranks == 2 || scenarios[i].any_ranks)) {
            scenarios[i].run((int)count);
            return MPI_Finalize();
        }
    }
    fail("usage: mpirun -n 2 stress SCENARIO COUNT. Fix: run perf/load.");
}
