/* What sessions change: when threads begin, and that the endpoint opens more than once. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/mpi/levels.h"
#include "test/mpi/message.h"

#if OMPI_MAJOR_VERSION > 4

enum {
    THREADS = 4,
    WINDOW = 8,
    ROUNDS = 1000,
    SESSIONS = 3,
    MANY_SESSIONS = 19 /* two ranks keep PMIx running after 16 */
};

static MPI_Comm comm;
static struct test test;

static MPI_Session open_session(const char *thread_level)
{
    MPI_Session session;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", thread_level);
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    return session;
}

static void join(MPI_Session session)
{
    MPI_Group all;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Comm_create_from_group(all, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&all);
    MPI_Comm_rank(comm, &test.rank);
    MPI_Comm_size(comm, &test.size);
    test.peer = test.rank ^ 1;
}

static void leave(MPI_Session session)
{
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

static void *exchange(void *tag_pointer)
{
    int tag = *(const int *)tag_pointer;
    for (int round = 0; round < ROUNDS; round++) {
        int out[WINDOW];
        int in[WINDOW];
        MPI_Request requests[2 * WINDOW];
        for (int i = 0; i < WINDOW; i++) {
            out[i] = (round * WINDOW + i) * THREADS + tag;
            MPI_Irecv(&in[i], 1, MPI_INT, test.peer, tag, comm, &requests[i]);
            MPI_Isend(&out[i], 1, MPI_INT, test.peer, tag, comm, &requests[WINDOW + i]);
        }
        MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
        CHECK(memcmp(in, out, sizeof in) == 0);
    }
    return NULL;
}

static void exchange_in_threads(void)
{
    pthread_t threads[THREADS];
    int tags[THREADS];
    for (int i = 0; i < THREADS; i++) {
        tags[i] = i;
        CHECK_EQUAL(pthread_create(&threads[i], NULL, exchange, &tags[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
}

static void threads_of_a_session(void)
{
    MPI_Session session = open_session("MPI_THREAD_MULTIPLE");
    join(session);
    exchange_in_threads();
    leave(session);
}

static void threads_of_a_library(void)
{
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    threads_of_a_session();
    MPI_Finalize();
}

static void threads_after_a_session(void)
{
    MPI_Session session = open_session("MPI_THREAD_SINGLE");
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    comm = MPI_COMM_WORLD;
    MPI_Comm_rank(comm, &test.rank);
    test.peer = test.rank ^ 1;
    exchange_in_threads();
    MPI_Session_finalize(&session);
    MPI_Finalize();
}

/* Some of these ranks have exchanged nothing, and RDMA must reach them all the same. */
static void get_from_every_rank(void)
{
    MPI_Win window;
    MPI_Win_create(&test.rank, sizeof test.rank, 1, MPI_INFO_NULL, comm, &window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    for (int target = 0; target < test.size; target++) {
        int value = -1;
        MPI_Get(&value, 1, MPI_INT, target, 0, 1, MPI_INT, window);
        MPI_Win_flush(target, window);
        CHECK_EQUAL(value, target);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

/* Each starts afresh, and leaves no segment and no QP. */
static void one_after_another(void)
{
    for (int i = 0; i < SESSIONS; i++) {
        MPI_Session session = open_session("MPI_THREAD_SINGLE");
        join(session);
        (test.rank % 2 ? recv_seeded : send_seeded)(MIB, (uint64_t)i, test.peer, 0, comm);
        get_from_every_rank();
        leave(session);
        CHECK_EQUAL(mappings_named("SYSV"), 0);
    }
}

static MPI_Session open_and_use_session(void)
{
    MPI_Session session = open_session("MPI_THREAD_SINGLE");
    join(session);
    (test.rank % 2 ? recv_seeded : send_seeded)(KIB, 1, test.peer, 0, comm);
    return session;
}

/* Under pml/ob1 these land in slots that the BTL lends, of which it has enough for 8 peers. */
static void large_fragments(void)
{
    for (int i = 0; i < 10; i++) {
        MPI_Session session = open_and_use_session();
        for (int turn = 0; turn < 8; turn++) {
            ((test.rank + turn) % 2 ? recv_seeded : send_seeded)(32 * KIB, 1, test.peer, 0, comm);
            MPI_Barrier(comm);
        }
        leave(session);
    }
}

/* Rank 0 has ended when its last message is read, which pml/ob1 and the BTL may answer. */
static void receive_after_the_end(size_t bytes, int sends_before)
{
    MPI_Session session = open_session("MPI_THREAD_SINGLE");
    join(session);
    for (int i = 0; i < sends_before; i++) {
        (test.rank ? recv_seeded : send_seeded)(bytes, 1, test.peer, 0, comm);
        MPI_Barrier(comm);
    }
    marker_next_case();
    if (test.rank == 0) {
        while (!marker_posted(&test, "asleep")) {
            MPI_Iprobe(test.peer, 0, comm, &(int){0}, MPI_STATUS_IGNORE);
        }
        send_seeded(bytes, 2, test.peer, 0, comm);
    } else {
        marker_post(&test, "asleep");
        marker_wait_asleep(&test, "ended");
        recv_seeded(bytes, 2, test.peer, 0, comm);
    }
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    marker_post(&test, "ended");
}

static void late_answers(void)
{
    receive_after_the_end(KIB, 0);
    receive_after_the_end(32 * KIB, 4);
}

static void use_sessions(int count)
{
    for (int i = 0; i < count; i++) {
        leave(open_and_use_session());
    }
}

static bool announces_fence;

typedef int fence_call(const void *, size_t, const void *, size_t, void *, void *);
fence_call PMIx_Fence_nb;

/* Takes the place of PMIx's, in which MPI_Session_init waits for the other ranks. */
int PMIx_Fence_nb(const void *ranks, size_t count, const void *info, size_t info_count, void *done,
                  void *context)
{
    fence_call *fence = (fence_call *)dlsym(RTLD_NEXT, "PMIx_Fence_nb");
    int status = fence(ranks, count, info, info_count, done, context);
    if (announces_fence) {
        announces_fence = false;
        marker_post(&test, "fence");
    }
    return status;
}

/* Rank 1 ends each session only when rank 0 is waiting for it in the next. */
static void straggler(void)
{
    for (int i = 0; i < MANY_SESSIONS; i++) {
        MPI_Session session = open_and_use_session();
        MPI_Comm_free(&comm);
        marker_next_case();
        if (test.rank == 1) {
            marker_wait_asleep(&test, "fence");
        }
        MPI_Session_finalize(&session);
        announces_fence = test.rank == 0;
    }
    leave(open_and_use_session());
}

static void after_the_world(void)
{
    MPI_Init(NULL, NULL);
    MPI_Finalize();
    straggler();
}

/* As Go's programs do. The launcher must not take it for a rank that never finalized. */
_Noreturn static void exit_without_handlers(void)
{
    puts("passed");
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}

static void exit_after_the_world(void)
{
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    exit_without_handlers();
}

static void exit_after_sessions(void)
{
    use_sessions(MANY_SESSIONS);
    exit_without_handlers();
}

/* The process ends only if no thread is left. */
static void end_the_main_thread(void)
{
    use_sessions(SESSIONS);
    puts("passed");
    pthread_exit(NULL);
}

static MPI_Session last_session;

static void use_and_leave_last_session(void)
{
    MPI_Comm_free(&comm);
    join(last_session);
    leave(last_session);
    leave(open_and_use_session());
}

/* This handler runs after any that the sessions have registered. */
static void leave_at_exit(void)
{
    CHECK_EQUAL(atexit(use_and_leave_last_session), 0);
    use_sessions(MANY_SESSIONS);
    last_session = open_and_use_session();
}

/* The child's exit must leave its parent's connection to the launcher alone. */
static void fork_between_sessions(void)
{
    for (int i = 0; i < MANY_SESSIONS; i++) {
        leave(open_and_use_session());
        int status;
        pid_t child = fork();
        if (child == 0) {
            exit(EXIT_SUCCESS);
        }
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"session", threads_of_a_session},
                 {"library", threads_of_a_library},
                 {"late", threads_after_a_session},
                 {"repeated", one_after_another},
                 {"fragments", large_fragments},
                 {"late-answers", late_answers},
                 {"straggler", straggler},
                 {"after-the-world", after_the_world},
                 {"exit-after-the-world", exit_after_the_world},
                 {"exit-after-sessions", exit_after_sessions},
                 {"pthread-exit", end_the_main_thread},
                 {"at-exit", leave_at_exit},
                 {"fork", fork_between_sessions}};
    for (size_t i = 0; argc == 3 && i < COUNT_OF(cases); i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            check_set_case(argv[1]);
            marker_set_directory(argv[2]);
            cases[i].run();
            puts("passed");
            return EXIT_SUCCESS;
        }
    }
    fputs("Usage, with pairs of ranks: sessions CASE DIR\n", stderr);
    return EXIT_FAILURE;
}

#else

int main(void)
{
    fputs("this program needs Open MPI 5\n", stderr);
    return EXIT_FAILURE;
}

#endif
