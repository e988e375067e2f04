/* The helper as a thread of the program's process: when it sleeps, and signals and fork. */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perf/task.h"
#include "test/mpi/helper/cases.h"

enum {
    ROUND_TRIPS = 5000,
    STILL_LOOKS = 20,
    SIGNALS = 200,
    FORKS = 20,
    NAP_MICROSECONDS = 1000,
    TAG = 1
};

static volatile sig_atomic_t signals_taken;

static int the_helper(void)
{
    int helper = task_find_helper();
    CHECK(helper > 0);
    return helper;
}

/*
 * Returns how often the helper has slept, once it sleeps for good. A wait for a lock looks the
 * same, so it must be seen so several times. The runner's timeout ends a wait in vain.
 */
static uint64_t await_sleep(int helper, int rounds_per_look)
{
    uint64_t sleeps = 0;
    for (int looks = 0; looks < STILL_LOOKS;) {
        progress_rounds(rounds_per_look);
        usleep(NAP_MICROSECONDS);
        uint64_t before = sleeps;
        sleeps = task_sleeps(helper);
        looks = sleeps == before && task_sleeps_for_good(helper) ? looks + 1 : 0;
    }
    return sleeps;
}

static void sleeps_once_nothing_is_in_flight(const struct test *test)
{
    int helper = the_helper();
    for (int polls = 0; polls <= 1000; polls += 1000) {
        marker_next_case();
        isends_then_compute(test);
        MPI_Barrier(MPI_COMM_WORLD);
        uint64_t sleeps = await_sleep(helper, polls);
        progress_rounds(100000);
        CHECK_EQUAL(task_sleeps(helper), sleeps);
        marker_post(test, "slept");
        marker_wait_asleep(test, "slept");
    }
}

static void sleeps_once_the_window_is_freed(const struct test *test)
{
    long word;
    MPI_Win window;
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_free(&window);
    await_sleep(the_helper(), 0);
    marker_post(test, "slept");
    marker_wait_asleep(test, "slept");
}

/* A message that is in the peer's inbox needs no guard. */
static void sleeps_through_shared_memory_traffic(const struct test *test)
{
    int helper = the_helper();
    uint64_t sleeps = await_sleep(helper, 0);
    for (int i = 0; i < ROUND_TRIPS; i++) {
        int theirs;
        MPI_Sendrecv(&i, 1, MPI_INT, test->peer, TAG, &theirs, 1, MPI_INT, test->peer, TAG,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(theirs, i);
    }
    CHECK_EQUAL(task_sleeps(helper), sleeps);
}

static void count_signal(int number)
{
    (void)number;
    signals_taken++;
}

static void takes_no_signal(const struct test *test)
{
    uint64_t blocked = task_status(the_helper(), "SigBlk", 16);
    const int numbers[] = {SIGALRM, SIGCHLD, SIGINT, SIGPROF, SIGTERM, SIGUSR1, SIGRTMIN + 2};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        CHECK(blocked >> (numbers[i] - 1) & 1);
    }
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{.tv_usec = 300}, {.tv_usec = 300}}, NULL);
    for (int fewest = 0; fewest < SIGNALS;) {
        marker_next_case();
        isends_then_compute(test);
        int taken = signals_taken;
        MPI_Allreduce(&taken, &fewest, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

/* The child needs the locks of malloc and of the loader. */
static void fork_a_child(void)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        _exit(dlopen(LIBM_SO, RTLD_NOW) && task_find_helper() == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

/* Rank 0 forks, and calls no MPI, while its helper serves rank 1's accumulates. */
static void serves_across_forks(const struct test *test)
{
    long sum = 0;
    long made = 0;
    MPI_Win window;
    MPI_Win_create(&sum, sizeof sum, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (test->rank == 0) {
        marker_wait_asleep(test, "began");
        for (int i = 0; i < FORKS; i++) {
            fork_a_child();
        }
        marker_post(test, "forked");
        marker_wait_asleep(test, "ended");
    } else {
        MPI_Win_lock(MPI_LOCK_SHARED, test->peer, 0, window);
        marker_post(test, "began");
        for (long one = 1, old; !marker_posted(test, "forked"); made++) {
            MPI_Fetch_and_op(&one, &old, MPI_LONG, test->peer, 0, MPI_SUM, window);
            MPI_Win_flush(test->peer, window);
            CHECK_EQUAL(old, made);
        }
        MPI_Win_unlock(test->peer, window);
        marker_post(test, "ended");
    }
    MPI_Win_free(&window);
}

static void holds_nothing_without_a_helper(const struct test *test)
{
    CHECK_EQUAL(task_find_helper(), 0);
    isends_then_compute(test);
}

const struct test_case thread_cases[] = {
    {"sleeps", SCOPE_PAIR, sleeps_once_nothing_is_in_flight},
    {"sleeps-after-window", SCOPE_PAIR, sleeps_once_the_window_is_freed},
    {"sleeps-through-shm", SCOPE_PAIR, sleeps_through_shared_memory_traffic},
    {"signals", SCOPE_PAIR, takes_no_signal},
    {"fork", SCOPE_PAIR, serves_across_forks},
    {"no-helper", SCOPE_PAIR, holds_nothing_without_a_helper},
    {0},
};
