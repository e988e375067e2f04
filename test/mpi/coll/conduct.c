/* How collectives behave beside other traffic, with many communicators, and when things go wrong.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "test/mpi/coll/cases.h"

enum {
    LOSS_ROUNDS_MAX = 512
};

/* Calls each operation once. */
void case_each(__attribute__((unused)) char **arguments)
{
    int words[64] = {world_rank + 7}, output[64];
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Bcast(words, 1, MPI_INT, 1, MPI_COMM_WORLD);
    MPI_Reduce(words, output, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    CHECK(world_rank > 0 || output[0] == 8 * world_size);
    MPI_Allreduce(MPI_IN_PLACE, words, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allgather(words, 1, MPI_INT, output, 1, MPI_INT, MPI_COMM_WORLD);
    MPI_Alltoall(output, 1, MPI_INT, words, 1, MPI_INT, MPI_COMM_WORLD);
    CHECK_EQUAL(words[world_size - 1], 8 * world_size);
}

/* Rank 0 enters each barrier only when the others, who wait there, have served it. */
void case_progress(__attribute__((unused)) char **arguments)
{
    static int message[1 << 18];
    int word = 0, one = 1, old;
    MPI_Win window;
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Comm other;
    MPI_Comm_dup(MPI_COMM_WORLD, &other);
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Iallreduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_MAX, other, &requests[0]);
    if (world_rank > 0) {
        MPI_Irecv(message, COUNT_OF(message), MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[1]);
    } else {
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    }
    for (int peer = 1; world_rank == 0 && peer < world_size; peer++) {
        message[0] = peer;
        MPI_Ssend(message, COUNT_OF(message), MPI_INT, peer, 0, MPI_COMM_WORLD);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, window);
        MPI_Fetch_and_op(&one, &old, MPI_INT, peer, 0, MPI_SUM, window);
        MPI_Win_unlock(peer, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Win_free(&window);
    MPI_Comm_free(&other);
    CHECK_EQUAL(word, world_rank > 0);
    CHECK_EQUAL(message[0], world_rank > 0 ? world_rank : world_size - 1);
}

/* Even new buffers cost no registration. An alltoall of these sizes is not ours. */
void case_warm(__attribute__((unused)) char **arguments)
{
    uint64_t commands = 0;
    for (int round = 0; round < 3; round++) {
        commands = round == 1 ? counter("mr_cache_misses") + counter("mr_cache_hits") : commands;
        for (int count = 1; count <= 1 << 19; count *= 8) {
            int *data = allocate_zeroed((size_t)count * 2 * (size_t)world_size, sizeof(int));
            MPI_Bcast(data, 2 * count, MPI_INT, 1, MPI_COMM_WORLD);
            MPI_Allreduce(MPI_IN_PLACE, data, 2 * count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, data, 2 * count, MPI_INT, MPI_COMM_WORLD);
            free(data);
        }
    }
    CHECK_EQUAL(counter("mr_cache_misses") + counter("mr_cache_hits"), commands);
}

static void check_sum(MPI_Comm comm, int number)
{
    int sum = number;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQUAL(sum, number * world_size);
}

static int shared_segments(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        count += strstr(line, "/SYSV") != NULL;
    }
    fclose(maps);
    return count;
}

/* Takes how many communicators to hold, and uses every one. Freeing them gives the memory back. */
void case_many(char **arguments)
{
    int count = number_in(arguments[0]);
    MPI_Comm *comms = allocate_zeroed((size_t)count, sizeof(MPI_Comm));
    uint64_t set_ups = counter("coll_set_ups"), refusals = counter("coll_refusals");
    for (int i = 0; i < count; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    }
    CHECK_EQUAL(counter("coll_set_ups"), set_ups);
    for (int i = 0; i < count; i++) {
        check_sum(comms[i], i);
    }
    set_ups = counter("coll_set_ups") - set_ups;
    CHECK_THAT(set_ups >= 16 && set_ups <= 64, "%d set up", (int)set_ups);
    CHECK_EQUAL(counter("coll_refusals") - refusals, (uint64_t)count - set_ups);
    for (int i = 0; i < count; i++) {
        check_sum(comms[i], i);
        MPI_Comm_free(&comms[i]);
    }
    free((void *)comms);
    case_churn((char *[]){"100"});
}

/* Takes how many communicators to make, use and free. */
void case_churn(char **arguments)
{
    int count = number_in(arguments[0]);
    uint64_t set_ups = counter("coll_set_ups");
    for (int i = 0; i < count; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        check_sum(comm, i % 1000);
        MPI_Comm_free(&comm);
    }
    CHECK_EQUAL(counter("coll_set_ups") - set_ups, count);
    CHECK(shared_segments() <= world_size); /* the ranks' inboxes */
}

/* Wrong calls that Open MPI's own components let pass, or report. */
void case_lengths(__attribute__((unused)) char **arguments)
{
    static int words[5000];
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    words[0] = words[1] = world_rank + 1;
    CHECK_EQUAL(MPI_Bcast(words, world_rank == 0 ? 1 : 1000, MPI_INT, 0, MPI_COMM_WORLD),
                MPI_SUCCESS);
    CHECK(words[0] == 1 && words[1] == world_rank + 1);
    int error = MPI_Bcast(words, world_rank == 0 ? 1000 : 1, MPI_INT, 0, MPI_COMM_WORLD);
    CHECK_EQUAL(error, world_rank == 0 ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    CHECK_EQUAL(words[1], world_rank + 1);

    MPI_Datatype empty;
    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_commit(&empty);
    CHECK_EQUAL(MPI_Bcast(words, world_rank % 2, empty, 0, MPI_COMM_WORLD), MPI_SUCCESS);
    MPI_Type_free(&empty);
    check_sum(MPI_COMM_WORLD, 3);
}

/* Through a file, since MPI cannot reach a lost node. It has two counts for each round. */
static bool any_rank_failed(_Atomic int *counts, bool failed)
{
    counts[1] += failed;
    for (counts[0]++; counts[0] < world_size;) {
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &(int){0}, MPI_STATUS_IGNORE);
    }
    return counts[1] > 0;
}

static int sum_or_fail(int *data, int count, int number)
{
    for (int i = 0; i < count; i++) {
        data[i] = number;
    }
    int error = MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < count && error == MPI_SUCCESS; i++) {
        CHECK_EQUAL(data[i], number * world_size);
    }
    return error;
}

/*
 * Takes the ints in a sum, and a file of zeroes. A NIC dies in some call, which must give no rank a
 * wrong sum. The next call must fail on every rank.
 */
void case_loss(char **arguments)
{
    int count = number_in(arguments[0]);
    int *data = allocate_zeroed((size_t)count, sizeof(int));
    _Atomic int *counts = mmap(NULL, sizeof(int) * 2 * LOSS_ROUNDS_MAX, PROT_READ | PROT_WRITE,
                               MAP_SHARED, open(arguments[1], O_RDWR), 0);
    CHECK(counts != MAP_FAILED);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int round = 1; !any_rank_failed(counts, sum_or_fail(data, count, round)); counts += 2) {
        CHECK(++round < LOSS_ROUNDS_MAX);
    }
    CHECK_EQUAL(sum_or_fail(data, count, 1), MPI_ERR_OTHER);
    printf("rank %d has its error\n", world_rank);
    fflush(stdout);
    free(data);
}
