/*
 * What one message asks of the software device, on any stack. The ranks poll while the device
 * stands still, and it then delivers all that they have posted: that is one trip.
 */
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "perf/counting.h"
#include "perf/meeting.h"
#include "perf/pattern.h"
#include "test/softefa/softefa.h"

enum {
    TAG = 1,
    WARMUP_MESSAGES = 4,
    POLLS_PER_TRIP = 1000,
    TRIPS_MAX = 10000
};

/* As the receiver sees them. */
struct observations {
    uint64_t posted_in_call;
    unsigned trips;
    bool placed_by_device;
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

static bool poll_request(MPI_Request *request)
{
    int done = 0;
    for (int poll = 0; poll < POLLS_PER_TRIP; poll++) {
        int ignored;
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
        /* Keeps a rank whose request is complete in progress. */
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

static MPI_Request start(uint8_t *buffer, int size)
{
    MPI_Request request;
    serial++;
    if (rank == SENDER) {
        pattern_fill(buffer, (size_t)size, serial, 0);
        meet();
        MPI_Isend(buffer, size, MPI_BYTE, RECEIVER, TAG, MPI_COMM_WORLD, &request);
    } else {
        softefa()->reset_counts();
        MPI_Irecv(buffer, size, MPI_BYTE, SENDER, TAG, MPI_COMM_WORLD, &request);
        meet();
    }
    return request; /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): the caller tests it */
}

static bool holds_message(const uint8_t *buffer, int size)
{
    return pattern_match(buffer, (size_t)size, serial, 0) == (size_t)size;
}

static struct observations move_message(uint8_t *buffer, int size)
{
    struct observations seen = {0};
    MPI_Request request = start(buffer, size);
    bool done = false;
    for (unsigned trip = 1; !meet_and_agree(done); trip++) {
        if (trip > TRIPS_MAX) {
            counting_fail("a message of %d bytes never arrived", size);
        }
        bool held_before = holds_message(buffer, size);
        make_trip();
        seen.placed_by_device |= !held_before && holds_message(buffer, size);
        seen.posted_in_call += trip == 1 ? softefa()->counts(NULL).work_requests : 0;
        seen.trips += !done;
        meet();
        done = poll_request(&request);
    }
    make_trip();
    poll_request(&request);
    if (!holds_message(buffer, size)) {
        counting_fail("wrong data in a message of %d bytes", size);
    }
    meet();
    return seen;
}

static void measure(int size, bool reused)
{
    uint8_t *buffer = new_buffer((size_t)size);
    for (int message = 0; message < WARMUP_MESSAGES; message++) {
        move_message(buffer, size);
    }
    struct observations seen = move_message(reused ? buffer : new_buffer((size_t)size), size);
    if (rank == RECEIVER) {
        struct softefa_counts counts = softefa()->counts(NULL);
        printf("measured %s:%d posted_in_call=%" PRIu64 " trips=%u placed_by_device=%d "
               "sends=%" PRIu64 " inline_sends=%" PRIu64 " bytes=%" PRIu64
               " firmware_commands=%" PRIu64 "\n",
               reused ? "reused" : "new", size, seen.posted_in_call, seen.trips,
               seen.placed_by_device, counts.sends, counts.inline_sends, counts.bytes,
               counts.firmware_commands);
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
        measure(counting_parse_positive(argv[i]), true);
        measure(counting_parse_positive(argv[i]), false);
    }
    meet();
    counting_release_device();
    MPI_Finalize();
    return 0;
}
