/* Rank 0 loses its last path to rank 1, and keeps rank 2. Each is on a node of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test/mpi/message.h"
#include "test/softefa/softefa.h"

enum {
    SURVIVOR,
    LOST,
    BYSTANDER
};

enum {
    LARGE = 1080000,
    UNSENT_TAG = 1,
    /* More than the 2 T + 0.5 s in which a lost peer is noticed, with T at 1 s. */
    COMPUTING_SECONDS = 4
};

struct scenario {
    const char *name;
    void (*survivor)(void);
    void (*lost)(void);
    bool strangers; /* the two exchange nothing beforehand */
};

static struct test test;
static double since;
static char buffer[LARGE];

/* docs/running.md bounds the times that are printed; a test on a busy machine cannot. */
static void expect_failure(const char *what, int code)
{
    int class;
    MPI_Error_class(code, &class);
    CHECK_THAT(class == MPI_ERR_OTHER, "%s gave class %d", what, class);
    printf("%s failed after %.2f s\n", what, MPI_Wtime() - since);
    since = MPI_Wtime();
}

static void arm(enum softefa_fault_kind kind, const char *host)
{
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.faults[kind] = (struct softefa_fault){.armed = true};
    snprintf(knobs.faults[kind].host, sizeof(knobs.faults[kind].host), "%s", host);
    softefa()->set_knobs(knobs);
    since = MPI_Wtime();
}

static void cut_link(void)
{
    arm(SOFTEFA_UNREACHABLE, "node2");
}

static int receive_unsent(void)
{
    return MPI_Recv(NULL, 0, MPI_BYTE, test.peer, UNSENT_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static int send_bytes(int bytes)
{
    return MPI_Send(buffer, bytes, MPI_BYTE, test.peer, 0, MPI_COMM_WORLD);
}

static void send_after_cut(void)
{
    cut_link();
    expect_failure("a send under way", send_bytes(LARGE));
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        expect_failure("a later send", send_bytes((int)protocol_sizes[i]));
    }
}

/* The send is complete at once, so no call can return its loss. */
static void send_and_forget(void)
{
    cut_link();
    CHECK_EQUAL(send_bytes(8), MPI_SUCCESS);
    marker_wait_progressing(&test, "the job has stopped");
}

static void use_every_call(void)
{
    MPI_Request named;
    MPI_Request any;
    MPI_Message message;
    int done;
    MPI_Irecv(NULL, 0, MPI_BYTE, LOST, UNSENT_TAG, MPI_COMM_WORLD, &named);
    MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, UNSENT_TAG, MPI_COMM_WORLD, &any);
    send_after_cut();
    expect_failure("a later receive", receive_unsent());
    expect_failure("a pending receive", MPI_Wait(&named, MPI_STATUS_IGNORE));
    expect_failure("a later probe", MPI_Probe(LOST, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    expect_failure("a later matched probe",
                   MPI_Mprobe(LOST, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE));
    CHECK_EQUAL(MPI_Test(&any, &done, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_THAT(!done, "a receive from any source has ended");
    MPI_Cancel(&any);
    CHECK_EQUAL(MPI_Wait(&any, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

static void only_receive(void)
{
    cut_link();
    expect_failure("a receive", receive_unsent());
}

static void only_probe(void)
{
    cut_link();
    expect_failure("a probe", MPI_Probe(LOST, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

static void kill_nic(void)
{
    arm(SOFTEFA_FAIL_NIC, "node2");
    expect_failure("a send to a dead NIC", send_bytes(LARGE));
}

static void lose_own_nic(void)
{
    since = MPI_Wtime();
    expect_failure("a receive on a dead NIC", receive_unsent());
    expect_failure("a send on a dead NIC", send_bytes(8));
}

/* The reply to the second message shows that the first has arrived. */
static void await_reply(void)
{
    MPI_Request request;
    MPI_Issend(buffer, 8, MPI_BYTE, LOST, 0, MPI_COMM_WORLD, &request);
    signal_send(&test);
    signal_wait(&test);
    cut_link();
    expect_failure("a send that awaits its reply", MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static void answer_signal(void)
{
    signal_wait(&test);
    signal_send(&test);
}

/* The network stays whole, so rank 1's probes all arrive. */
static void give_up(void)
{
    marker_wait_progressing(&test, "waits");
    arm(SOFTEFA_FALSE_FAILURE, "node1");
    expect_failure("a falsely failed send", send_bytes(LARGE));
}

static void be_told(void)
{
    progress_rounds(100);
    marker_post(&test, "waits");
    since = MPI_Wtime();
    expect_failure("a receive from a rank that gave up", receive_unsent());
}

static void wait_in_every_way(void)
{
    struct batch batch = {0};
    batch_send(&batch, LARGE, 1, peer_with_tag(&test, 0));
    batch_recv(&batch, LARGE, 2, peer_with_tag(&test, 0));
    CHECK_EQUAL(MPI_Probe(LOST, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
    recv_seeded(8, 3, LOST, 2, MPI_COMM_WORLD);
    batch_wait(&batch);
}

static void compute(void)
{
    sleep(COMPUTING_SECONDS);
    recv_seeded(LARGE, 1, SURVIVOR, 0, MPI_COMM_WORLD);
    send_seeded(LARGE, 2, SURVIVOR, 0, MPI_COMM_WORLD);
    send_seeded(8, 3, SURVIVOR, 2, MPI_COMM_WORLD);
}

static const struct scenario scenarios[] = {
    {"every-call", use_every_call, NULL, false},
    {"send", send_after_cut, NULL, false},
    {"first-send", send_after_cut, NULL, true},
    {"receive", only_receive, NULL, false},
    {"first-receive", only_receive, NULL, true},
    {"probe", only_probe, NULL, false},
    {"reply", await_reply, answer_signal, false},
    {"dead-nic", kill_nic, lose_own_nic, false},
    {"give-up", give_up, be_told, false},
    {"compute", wait_in_every_way, compute, false},
    {"forgotten-send", send_and_forget, NULL, false},
};

static const struct scenario *scenario_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
        if (strcmp(scenarios[i].name, name) == 0) {
            return &scenarios[i];
        }
    }
    fail_at(__FILE__, __LINE__, "there is no scenario '%s'", name);
}

/* The messages are large enough to use every rail. */
static void exchange(int first, int second)
{
    if (test.rank == first) {
        send_seeded(LARGE, 4, second, 3, MPI_COMM_WORLD);
        recv_seeded(LARGE, 5, second, 3, MPI_COMM_WORLD);
    } else if (test.rank == second) {
        recv_seeded(LARGE, 4, first, 3, MPI_COMM_WORLD);
        send_seeded(LARGE, 5, first, 3, MPI_COMM_WORLD);
    }
}

static void play(const struct scenario *scenario)
{
    exchange(SURVIVOR, BYSTANDER);
    if (!scenario->strangers) {
        exchange(SURVIVOR, LOST);
    }
    if (test.rank == SURVIVOR) {
        marker_wait_progressing(&test, "ready");
        scenario->survivor();
        if (scenario->lost) {
            marker_wait_progressing(&test, "played");
        }
    } else if (test.rank == LOST) {
        marker_post(&test, "ready");
        if (scenario->lost) {
            scenario->lost();
            marker_post(&test, "played");
        }
    }
    exchange(SURVIVOR, BYSTANDER);
    if (test.rank == SURVIVOR) {
        puts("the other peer still works");
        marker_post(&test, "done");
    } else {
        marker_wait_progressing(&test, "done");
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Comm_rank(MPI_COMM_WORLD, &test.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &test.size);
    CHECK_THAT(argc == 4 && test.size == 3 && softefa(),
               "usage, on three nodes under softefa-run: no-rail SCENARIO return|fatal|abort DIR");
    check_set_case(argv[1]);
    marker_set_directory(argv[3]);
    test.peer = test.rank == SURVIVOR ? LOST : SURVIVOR;
    if (strcmp(argv[2], "return") == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    }
#ifdef MPI_ERRORS_ABORT
    if (strcmp(argv[2], "abort") == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ABORT);
    }
#endif
    play(scenario_named(argv[1]));
    MPI_Finalize();
    printf("rank %d finalized\n", test.rank);
    return EXIT_SUCCESS;
}
