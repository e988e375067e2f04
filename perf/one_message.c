/*
 * What one message, or a short stream, asks of the software device, on any stack. The ranks poll
 * while the device stands still, and it then delivers all that they have posted: that is one trip.
 */
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <sys/mman.h>

#include "perf/counting.h"
#include "perf/meeting.h"
#include "perf/pattern.h"
#include "test/softefa/softefa.h"

enum {
    TAG = 1,
    WARMUP_MESSAGES = 4,
    POLLS_PER_TRIP = 1000,
    TRIPS_MAX = 10000,
    STREAM_MESSAGES = 12,
    STREAM_SIZE_MIN = 128 << 10,
    BLOCK = 1024
};

/* As the receiver sees them. */
struct observations {
    uint64_t posted_in_call;
    unsigned trips;
    size_t copied; /* bytes that the device did not put in place; of a stream, in its second half */
};

static int rank;
static uint64_t serial;

/* Never unmapped, so that a new buffer has an address that no stack has seen. */
static uint8_t *new_buffer(size_t size)
{
    void *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED) {
        counting_fail("cannot map %zu bytes. Fix: give a smaller size.", size);
    }
    return buffer;
}

static bool poll_requests(MPI_Request *requests, int count)
{
    int done = 0;
    for (int poll = 0; poll < POLLS_PER_TRIP; poll++) {
        int ignored;
        MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE);
        /* Keeps a rank whose requests are complete in progress. */
        MPI_Iprobe(MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, &ignored, MPI_STATUS_IGNORE);
    }
    return done;
}

static void make_trip(void)
{
    meet();
    if (rank == RECEIVER) {
        counting_run_device();
    }
    meet();
}

static void start(uint8_t *buffer, int size, int count, MPI_Request *requests)
{
    serial++;
    if (rank == SENDER) {
        pattern_fill(buffer, (size_t)size * (size_t)count, serial, 0);
        meet();
    } else {
        softefa()->reset_counts();
    }
    for (int i = 0; i < count; i++, buffer += size) {
        if (rank == SENDER) {
            MPI_Isend(buffer, size, MPI_BYTE, RECEIVER, TAG, MPI_COMM_WORLD, &requests[i]);
        } else {
            MPI_Irecv(buffer, size, MPI_BYTE, SENDER, TAG, MPI_COMM_WORLD, &requests[i]);
        }
    }
    if (rank == RECEIVER) {
        meet();
    }
}

/* Counts whole blocks only. */
static size_t bytes_in_place(const uint8_t *buffer, size_t from, size_t end)
{
    size_t total = 0;
    for (size_t offset = from; offset < end; offset += BLOCK) {
        size_t size = end - offset < BLOCK ? end - offset : BLOCK;
        total += pattern_match(buffer + offset, size, serial, offset) == size ? size : 0;
    }
    return total;
}

static struct observations move_messages(uint8_t *buffer, int size, int count)
{
    size_t end = (size_t)size * (size_t)count;
    size_t from = (size_t)size * (size_t)(count / 2);
    struct observations seen = {.copied = end - from};
    MPI_Request requests[STREAM_MESSAGES];
    start(buffer, size, count, requests);
    bool done = false;
    for (unsigned trip = 1; !meet_and_agree(done); trip++) {
        if (trip > TRIPS_MAX) {
            counting_fail("a message of %d bytes never arrived", size);
        }
        size_t before = bytes_in_place(buffer, from, end);
        make_trip();
        seen.copied -= bytes_in_place(buffer, from, end) - before;
        seen.posted_in_call += trip == 1 ? softefa()->counts(NULL).work_requests : 0;
        seen.trips += !done;
        meet();
        done = poll_requests(requests, count);
    }
    make_trip();
    poll_requests(requests, count);
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Testall */
    if (bytes_in_place(buffer, 0, end) != end) {
        counting_fail("wrong data in a message of %d bytes", size);
    }
    meet();
    return seen;
}

static void measure(const char *kind, int size, int count, bool reused)
{
    size_t total = (size_t)size * (size_t)count;
    uint8_t *buffer = new_buffer(total);
    for (int message = 0; message < WARMUP_MESSAGES; message++) {
        move_messages(buffer, size, count);
    }
    struct observations seen = move_messages(reused ? buffer : new_buffer(total), size, count);
    if (rank == RECEIVER) {
        struct softefa_counts counts = softefa()->counts(NULL);
        printf("measured %s:%d posted_in_call=%" PRIu64 " trips=%u copied=%zu "
               "sends=%" PRIu64 " inline_sends=%" PRIu64 " bytes=%" PRIu64
               " firmware_commands=%" PRIu64 "\n",
               kind, size, seen.posted_in_call, seen.trips, seen.copied, counts.sends,
               counts.inline_sends, counts.bytes, counts.firmware_commands);
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (argc < 2 || !softefa()) {
        counting_fail("usage: softefa-run mpirun -n 2 one_message SIZE... "
                      "Fix: run perf/compare --targets device.");
    }
    rank = meeting_open();
    meet();
    counting_stop_device();
    for (int i = 1; i < argc; i++) {
        int size = counting_parse_positive(argv[i]);
        measure("reused", size, 1, true);
        measure("new", size, 1, false);
        if (size >= STREAM_SIZE_MIN) {
            measure("stream", size, STREAM_MESSAGES, true);
        }
    }
    meet();
    counting_release_device();
    MPI_Finalize();
    return 0;
}
