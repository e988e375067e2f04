/* A window costs nothing for a rank that is never touched: no address is fetched, no address handle
 * is made and no packet is sent. Each rank is on a node of its own. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/mpi/harness.h"
#include "test/softefa/softefa.h"

enum {
    STRANGER = 7, /* no collective of eight ranks pairs it with rank 0 */
    RANKS = 8,
};

typedef int pmix_get(const void *process, const char *key, const void *info, size_t count,
                     void **value);

static atomic_int addresses_fetched;

/* The program exports this, and so stands between Open MPI and the PMIx library. */
pmix_get PMIx_Get;
int PMIx_Get(const void *process, const char *key, const void *info, size_t count, void **value)
{
    void *library = dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD);
    CHECK_THAT(library != NULL, "PMIx is not libpmix.so.2");
    pmix_get *real = (pmix_get *)dlsym(library, "PMIx_Get");
    dlclose(library);
    addresses_fetched += key != NULL && strcmp(key, "ompi-efa.address") == 0;
    return real(process, key, info, count, value);
}

struct costs {
    int addresses;
    int64_t commands; /* to the firmware, other than for registrations */
    uint64_t work_requests;
};

static struct costs costs_so_far(void)
{
    struct softefa_counts counts = softefa()->counts(getenv("SOFTEFA_HOST"));
    return (struct costs){addresses_fetched,
                          (int64_t)(counts.firmware_commands - counts.registrations),
                          counts.work_requests};
}

static void expect_no_new_peer(struct costs before)
{
    CHECK_EQUAL(costs_so_far().addresses - before.addresses, 0);
    CHECK_EQUAL(costs_so_far().commands - before.commands, 0);
}

static void add_one(MPI_Win win, int target)
{
    static const int one = 1;
    MPI_Win_lock_all(0, win);
    MPI_Accumulate(&one, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_flush_all(win);
    MPI_Win_unlock_all(win);
}

static void wait_for_every_rank(int rank, const char *name)
{
    marker_post(&(struct test){.rank = rank}, name);
    for (int peer = 0; peer < RANKS; peer++) {
        marker_wait_progressing(&(struct test){.rank = rank, .peer = peer}, name);
    }
}

static MPI_Win window_of_one_rank(int *word)
{
    MPI_Win win;
    check_set_step("a window on MPI_COMM_SELF");
    /* This fetches the rank's own address. */
    MPI_Sendrecv_replace(word, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    struct costs before = costs_so_far();
    MPI_Win_create(word, sizeof(*word), 1, MPI_INFO_NULL, MPI_COMM_SELF, &win);
    add_one(win, 0);
    expect_no_new_peer(before);
    CHECK_EQUAL(costs_so_far().work_requests - before.work_requests, 0);
    return win;
}

/* Making a window is collective, so the peers that collectives use are met first. */
static MPI_Win window_of_all_ranks(int rank, int *word)
{
    MPI_Comm comm;
    MPI_Win win;
    int sum;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    MPI_Bcast(&(uint64_t){0}, 1, MPI_UINT64_T, 0, comm);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    wait_for_every_rank(rank, "met");

    check_set_step("a window on MPI_COMM_WORLD");
    struct costs before = costs_so_far();
    MPI_Win_create(word, sizeof(*word), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    add_one(win, rank);
    wait_for_every_rank(rank, "locked");
    expect_no_new_peer(before);
    wait_for_every_rank(rank, "counted");
    return win;
}

/* Shows too that the costs above would have been seen. */
static void touch_a_stranger(MPI_Win win)
{
    check_set_step("the first access");
    struct costs before = costs_so_far();
    add_one(win, STRANGER);
    CHECK_EQUAL(costs_so_far().commands - before.commands, 1);
    printf("the first access fetched %d of the addresses\n",
           costs_so_far().addresses - before.addresses);
}

int main(int argc, char **argv)
{
    static int words[2];
    int rank;
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK_THAT(argc == 2 && size == RANKS && softefa(),
               "usage, on eight nodes under softefa-run: window-strangers DIR");
    check_set_case("strangers");
    marker_set_directory(argv[1]);

    MPI_Win alone = window_of_one_rank(&words[0]);
    wait_for_every_rank(rank, "alone");
    MPI_Win whole = window_of_all_ranks(rank, &words[1]);
    if (rank == 0) {
        touch_a_stranger(whole);
    }
    wait_for_every_rank(rank, "touched");
    MPI_Win_free(&whole);
    MPI_Win_free(&alone);
    CHECK_EQUAL(words[0], 1);
    CHECK_EQUAL(words[1], 1 + (rank == STRANGER));
    MPI_Finalize();
    return EXIT_SUCCESS;
}
