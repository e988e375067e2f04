/*
 * The two ranks of perf/instructions. They take turns, and wait for each other outside MPI, so
 * every MPI call finds what it needs at its first poll and the counts repeat exactly.
 */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "perf/btl_put.h"
#include "perf/counting.h"
#include "perf/meeting.h"
#include "perf/pattern.h"

enum {
    WINDOW = 64,
    SIZE_MAX_BYTES = 1024, /* a window must fit the link while the receiver stands still */
    TAG = 1,
    WARMUP_ROUNDS = 64
};

struct traffic {
    const char *name;
    int counted_messages; /* in one round */
    int messages;
    void (*round)(int size);
};

static int rank;
static uint8_t buffers[WINDOW][SIZE_MAX_BYTES];
static MPI_Request *requests;
static uint64_t serial;

/* Ends the turn of one rank: what it has posted arrives, and the other may go on. */
static void end_turn_of(int who)
{
    if (rank == who) {
        counting_run_device();
    }
    meet();
}

/* The sender writes the next messages, and the receiver checks that it got them. */
static void fill_or_verify(int messages, int size)
{
    for (int slot = 0; slot < messages; slot++, serial++) {
        if (rank == SENDER) {
            pattern_fill(buffers[slot], (size_t)size, serial, 0);
        } else if (pattern_match(buffers[slot], (size_t)size, serial, 0) != (size_t)size) {
            counting_fail("wrong data in a message of %d bytes", size);
        }
    }
}

/* As in a bandwidth benchmark: a burst, of which no send completes early, then a short answer. */
static void window_round(int size)
{
    int answer = 0;
    for (int slot = 0; rank == RECEIVER && slot < WINDOW; slot++) {
        COUNTED(
            MPI_Irecv(buffers[slot], size, MPI_BYTE, SENDER, TAG, MPI_COMM_WORLD, &requests[slot]));
    }
    end_turn_of(RECEIVER);
    if (rank == SENDER) {
        fill_or_verify(WINDOW, size);
        for (int slot = 0; slot < WINDOW; slot++) {
            COUNTED(MPI_Isend(buffers[slot], size, MPI_BYTE, RECEIVER, TAG, MPI_COMM_WORLD,
                              &requests[slot]));
        }
        counting_run_device();
        COUNTED(MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE));
    }
    end_turn_of(SENDER);
    if (rank == RECEIVER) {
        COUNTED(MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE));
        COUNTED(MPI_Send(&answer, 1, MPI_INT, SENDER, TAG, MPI_COMM_WORLD));
        fill_or_verify(WINDOW, size);
    }
    end_turn_of(RECEIVER);
    if (rank == SENDER) {
        COUNTED(MPI_Recv(&answer, 1, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    }
    end_turn_of(SENDER);
}

/* The two directions cost the same. Counting one keeps sending and receiving apart. */
static void ping_pong_round(int size)
{
    uint8_t *buffer = buffers[0];
    if (rank == SENDER) {
        fill_or_verify(1, size);
        COUNTED(MPI_Send(buffer, size, MPI_BYTE, RECEIVER, TAG, MPI_COMM_WORLD));
    }
    end_turn_of(SENDER);
    if (rank == RECEIVER) {
        COUNTED(MPI_Recv(buffer, size, MPI_BYTE, SENDER, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        fill_or_verify(1, size);
        MPI_Send(buffer, size, MPI_BYTE, SENDER, TAG, MPI_COMM_WORLD);
    }
    end_turn_of(RECEIVER);
    if (rank == SENDER) {
        MPI_Recv(buffer, size, MPI_BYTE, RECEIVER, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* The target only checks the data, so the device must be able to write. */
static void put_round(int size)
{
    if (rank == SENDER) {
        fill_or_verify(WINDOW, size);
        for (size_t slot = 0; slot < WINDOW; slot++) {
            COUNTED(btl_put(slot * SIZE_MAX_BYTES, (size_t)size));
        }
        counting_run_device();
    }
    end_turn_of(SENDER);
    if (rank == RECEIVER) {
        fill_or_verify(WINDOW, size);
    }
    end_turn_of(RECEIVER);
    if (rank == SENDER) {
        COUNTED(btl_put_flush());
    }
}

/* A stack may send its first put in packets, as its handshake. */
static void open_puts(void)
{
    btl_put_open(buffers, sizeof buffers);
    for (int round = 0; round < HANDSHAKE_ROUNDS; round++) {
        btl_put(0, 1);
        btl_put_flush();
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static const struct traffic traffics[] = {
    {"window", WINDOW, WINDOW, window_round},
    {"ping-pong", 1, 2, ping_pong_round},
    {"put", WINDOW, WINDOW, put_round},
};

static void run_rounds(const struct traffic *traffic, int size, int rounds)
{
    meet();
    for (int round = 0; round < rounds; round++) {
        traffic->round(size);
    }
    end_turn_of(SENDER);
}

static const struct traffic *traffic_of(const char *label, int *size)
{
    for (size_t i = 0; i < sizeof traffics / sizeof traffics[0]; i++) {
        size_t length = strlen(traffics[i].name);
        if (strncmp(label, traffics[i].name, length) == 0 && label[length] == ':') {
            *size = counting_parse_positive(label + length + 1);
            if (*size <= SIZE_MAX_BYTES) {
                return &traffics[i];
            }
        }
    }
    counting_fail("got '%s'. Fix: give TRAFFIC:SIZE, up to %d bytes.", label, SIZE_MAX_BYTES);
}

static void measure(const char *label, int rounds)
{
    int size;
    const struct traffic *traffic = traffic_of(label, &size);
    run_rounds(traffic, size, WARMUP_ROUNDS);
    counting_begin(rank == SENDER);
    run_rounds(traffic, size, rounds);
    counting_end(rank == SENDER, label, (uint64_t)rounds * (uint64_t)traffic->counted_messages,
                 (uint64_t)rounds * (uint64_t)traffic->messages);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (argc < 3) {
        counting_fail("usage: mpirun -n 2 lockstep ROUNDS TRAFFIC:SIZE... "
                      "Fix: run perf/instructions.");
    }
    requests = calloc(WINDOW, sizeof(MPI_Request));
    if (!requests) {
        counting_fail("cannot allocate requests. Fix: free some memory.");
    }
    rank = meeting_open();
    bool puts = strncmp(argv[2], "put:", strlen("put:")) == 0;
    if (puts) {
        open_puts();
    }
    meet();
    counting_stop_device();
    for (int i = 2; i < argc; i++) {
        measure(argv[i], counting_parse_positive(argv[1]));
    }
    /* Otherwise the receiver may deregister before the sender has read the device's counts. */
    meet();
    counting_release_device();
    if (puts) {
        btl_put_close();
    }
    free(requests);
    MPI_Finalize();
    return 0;
}
