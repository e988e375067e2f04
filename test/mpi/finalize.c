/* Jobs that reach MPI_Finalize with sends under way; finalize.tap runs them. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "test/mpi/message.h"
#include "test/softefa/softefa.h"

typedef int nonblocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

struct kind {
    size_t bytes;
    nonblocking_send *start; /* its request is freed; NULL for MPI_Send */
};

static const struct kind kinds[] = {
    {8, NULL},       {3 * KIB, NULL},        {40 * KIB, NULL},
    {8, MPI_Isend},  {100 * KIB, MPI_Isend}, {300 * KIB, MPI_Isend},
    {8, MPI_Issend}, {20 * KIB, MPI_Issend},
};

enum {
    ROUNDS = 3,
    MESSAGES = ROUNDS * COUNT_OF(kinds)
};

static const char usage[] =
    "Usage: finalize deliver SEED | refused|early|asleep|cut-off|posted|probing DIR\n"
    "  deliver  each rank sends to the next; every byte is checked\n"
    "  refused  rank 0 finalizes while the device refuses a send that is complete\n"
    "  early    rank 0 sends to a rank 1 that has finalized\n"
    "  asleep   ... that makes no MPI call until rank 0 has finalized\n"
    "  cut-off  the same, with no traffic before, so that a fault can strike the first packet\n"
    "  posted   rank 0 finalizes with a receive posted\n"
    "  probing  rank 0 goes on looking for messages from a rank 1 that has finalized\n"
    "DIR is an empty directory that both ranks see.\n";

/* A freed request's buffer must outlast MPI_Finalize, so it is never destroyed. */
static void send_kind(struct kind kind, uint64_t seed, int peer, int tag)
{
    if (!kind.start) {
        send_seeded(kind.bytes, seed, peer, tag, MPI_COMM_WORLD);
        return;
    }
    struct message message = message_create(kind.bytes);
    message_fill(&message, seed);
    MPI_Request request;
    kind.start(MESSAGE_ARGS(message), peer, tag, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
}

/* The seed turns the list, so that each kind is the last of some job. */
static struct kind kind_at(int tag, uint64_t seed)
{
    return kinds[(seed + (uint64_t)tag) % COUNT_OF(kinds)];
}

static uint64_t pattern_of(int source, int tag)
{
    return (uint64_t)source * MESSAGES + (uint64_t)tag + 1;
}

static void send_all(const struct test *test, int peer, uint64_t seed)
{
    for (int tag = 0; tag < MESSAGES; tag++) {
        send_kind(kind_at(tag, seed), pattern_of(test->rank, tag), peer, tag);
    }
}

static void receive_all(int peer, uint64_t seed)
{
    for (int tag = 0; tag < MESSAGES; tag++) {
        recv_seeded(kind_at(tag, seed).bytes, pattern_of(peer, tag), peer, tag, MPI_COMM_WORLD);
    }
}

/*
 * A rank's last call is a send, or in the last rank a receive, so that ranks close owing data and
 * owing acknowledgements. Every other seed closes the chain into a ring: rank 0 then ends with
 * receives while its own sends are unfinished.
 */
static void deliver(const struct test *test, uint64_t seed)
{
    bool ring = seed / COUNT_OF(kinds) % 2;
    int last = test->size - 1;
    if (test->rank > 0) {
        receive_all(test->rank - 1, seed);
    }
    if (test->rank < last || ring) {
        send_all(test, (test->rank + 1) % test->size, seed);
    }
    if (test->rank == 0 && ring) {
        receive_all(last, seed);
    }
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void finalize(const struct test *test)
{
    double start = seconds_now();
    MPI_Finalize();
    printf("rank %d finalized in %.0f ms\n", test->rank, (seconds_now() - start) * 1e3);
    fflush(stdout);
}

static void shake_hands(const struct test *test)
{
    signal_send(test);
    signal_wait(test);
}

/* One send that is complete at once, and two that wait for an answer. */
static void send_to_the_gone(const struct test *test)
{
    marker_wait_asleep(test, "gone");
    send_kind((struct kind){8, MPI_Issend}, 1, test->peer, 0);
    send_kind((struct kind){300 * KIB, MPI_Isend}, 2, test->peer, 0);
    send_kind((struct kind){8, NULL}, 3, test->peer, 0);
    finalize(test);
    marker_post(test, "finalized");
}

static void look_for_message(int source)
{
    int found;
    MPI_Iprobe(source, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
}

/* Until the device has answered a probe of the peer, and a later call has seen that. */
static void probe_the_gone(const struct test *test)
{
    marker_wait_progressing(test, "gone");
    for (uint64_t before = counter("probes"); counter("probes") == before;) {
        look_for_message(test->peer);
    }
    while (softefa()->counts(NULL).other_errors + softefa()->counts(NULL).timeouts == 0) {
        look_for_message(test->peer);
    }
    progress_rounds(1000);
    look_for_message(test->peer);
    counters_close();
    finalize(test);
}

/* An unanswered send holds rank 0 in MPI_Finalize, until rank 1 has seen it probe a few times. */
static void leave_a_receive_posted(const struct test *test)
{
    if (test->rank == 0) {
        MPI_Irecv(NULL, 0, MPI_BYTE, test->peer, 0, MPI_COMM_WORLD, &(MPI_Request){0});
        send_kind((struct kind){8, MPI_Issend}, 1, test->peer, 0);
        marker_post(test, "closing");
    } else {
        marker_wait_progressing(test, "closing");
        for (uint64_t end = softefa()->counts(NULL).sends + 4;
             softefa()->counts(NULL).sends < end;) {
            progress_rounds(1);
        }
        recv_seeded(8, 1, test->peer, 0, MPI_COMM_WORLD);
    }
    finalize(test);
}

static void set_rnr_percent(uint32_t percent)
{
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.rnr_percent = percent;
    softefa()->set_knobs(knobs);
}

/* Without a helper thread, only rank 0's closing can have its packets refused again and again. */
static void refuse_until_closing(const struct test *test)
{
    const size_t bytes = 40 * KIB;
    if (test->rank == 0) {
        marker_wait_progressing(test, "signalled"); /* or the signal would be refused too */
        set_rnr_percent(100);
        send_seeded(bytes, 1, test->peer, 0, MPI_COMM_WORLD);
        marker_post(test, "closing");
    } else {
        marker_post(test, "signalled");
        marker_wait_asleep(test, "closing");
        for (uint64_t end = softefa()->counts(NULL).rnr_errors + 100;
             softefa()->counts(NULL).rnr_errors < end;) {
            sched_yield();
        }
        set_rnr_percent(0);
        recv_seeded(bytes, 1, test->peer, 0, MPI_COMM_WORLD);
    }
    finalize(test);
}

static void finalize_as_told(const struct test *test, const char *how)
{
    bool probing = strcmp(how, "probing") == 0;
    if (strcmp(how, "cut-off") != 0) {
        shake_hands(test);
    }
    if (strcmp(how, "posted") == 0) {
        leave_a_receive_posted(test);
    } else if (strcmp(how, "refused") == 0) {
        refuse_until_closing(test);
    } else if (test->rank == 0) {
        (probing ? probe_the_gone : send_to_the_gone)(test);
    } else if (probing || strcmp(how, "early") == 0) {
        finalize(test);
        marker_post(test, "gone");
    } else {
        marker_post(test, "gone");
        marker_wait_asleep(test, "finalized");
        finalize(test);
    }
}

static bool is_mode(const char *word)
{
    return !strcmp(word, "deliver") || !strcmp(word, "early") || !strcmp(word, "asleep") ||
           !strcmp(word, "cut-off") || !strcmp(word, "posted") || !strcmp(word, "probing") ||
           !strcmp(word, "refused");
}

int main(int argc, char **argv)
{
    if (argc != 3 || !is_mode(argv[1])) {
        fputs(usage, stderr);
        return EXIT_FAILURE;
    }
    struct test test = {0};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &test.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &test.size);
    test.peer = test.rank ^ 1;
    check_set_case(argv[1]);
    if (strcmp(argv[1], "deliver") == 0) {
        deliver(&test, strtoull(argv[2], NULL, 10));
        finalize(&test);
    } else {
        CHECK_EQUAL(test.size, 2);
        if (test.rank == 0 && strcmp(argv[1], "probing") == 0) {
            counters_open();
        }
        marker_set_directory(argv[2]);
        finalize_as_told(&test, argv[1]);
    }
    return EXIT_SUCCESS;
}
