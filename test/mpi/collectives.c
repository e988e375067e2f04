/* Collectives of shapes that Open MPI 5.0's coll/han gets wrong across nodes. */
#include <stdlib.h>

#include "test/mpi/random_types.h"

enum {
    ORDERS = 12,
    WORDS = 50000, /* several of han's segments */
    DISPLACEMENT = 1 << 20
};

static int *new_words(size_t count)
{
    int *words = calloc(count, sizeof *words);
    CHECK(words != NULL);
    return words;
}

static void gather_and_scatter(MPI_Comm comm, int size, int root)
{
    int rank;
    int all[size];
    int mine;
    MPI_Comm_rank(comm, &rank);
    MPI_Gather(&rank, 1, MPI_INT, all, 1, MPI_INT, root, comm);
    for (int i = 0; i < size && rank == root; i++) {
        CHECK_EQUAL(all[i], i);
    }
    MPI_Scatter(all, 1, MPI_INT, &mine, 1, MPI_INT, root, comm);
    CHECK_EQUAL(mine, rank);
}

static void shuffled_ranks(const struct test *test)
{
    for (int order = 0; order < ORDERS; order++) {
        uint64_t seed = (uint64_t)order * (uint64_t)test->size + (uint64_t)test->rank + 1;
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, 0, draw_below(&seed, 1000), &comm);
        for (int root = 0; root < test->size; root++) {
            check_set_step("order %d, root %d", order, root);
            gather_and_scatter(comm, test->size, root);
        }
        MPI_Comm_free(&comm);
    }
}

static void broadcast_between_types(const struct test *test)
{
    int *words = new_words(WORDS);
    MPI_Datatype whole;
    MPI_Type_contiguous(WORDS, MPI_INT, &whole);
    MPI_Type_commit(&whole);
    bool is_root = test->rank == 0;
    for (int i = 0; i < WORDS && is_root; i++) {
        words[i] = i;
    }
    MPI_Bcast(words, is_root ? 1 : WORDS, is_root ? whole : MPI_INT, 0, MPI_COMM_WORLD);
    for (int i = 0; i < WORDS; i++) {
        CHECK_EQUAL(words[i], i);
    }
    MPI_Type_free(&whole);
    free(words);
}

static void add_displaced(void *from, void *to, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++) {
        ((int *)to)[DISPLACEMENT + i] += ((const int *)from)[DISPLACEMENT + i];
    }
}

/* To every rank if the root is MPI_PROC_NULL. */
static void reduce_displaced(const struct test *test, int root)
{
    int *terms = new_words(DISPLACEMENT + WORDS);
    int *sums = new_words(DISPLACEMENT + WORDS);
    MPI_Datatype displaced;
    MPI_Op add;
    MPI_Type_create_indexed_block(1, 1, &(int){DISPLACEMENT}, MPI_INT, &displaced);
    MPI_Type_commit(&displaced);
    MPI_Op_create(add_displaced, true, &add);
    for (int i = 0; i < WORDS; i++) {
        terms[DISPLACEMENT + i] = i;
    }
    if (root == MPI_PROC_NULL) {
        MPI_Allreduce(terms, sums, WORDS, displaced, add, MPI_COMM_WORLD);
    } else {
        MPI_Reduce(terms, sums, WORDS, displaced, add, root, MPI_COMM_WORLD);
    }
    for (int i = 0; i < WORDS && (root == MPI_PROC_NULL || root == test->rank); i++) {
        CHECK_EQUAL(sums[DISPLACEMENT + i], test->size * i);
    }
    MPI_Op_free(&add);
    MPI_Type_free(&displaced);
    free(sums);
    free(terms);
}

static void displaced_reduce(const struct test *test)
{
    reduce_displaced(test, 0);
}

static void displaced_allreduce(const struct test *test)
{
    reduce_displaced(test, MPI_PROC_NULL);
}

/* MPI_Finalize frees by number, and han's own communicators take the numbers just given back. */
static void communicator_left_to_finalize(const struct test *test)
{
    MPI_Comm older[8];
    MPI_Comm left;
    for (size_t i = 0; i < COUNT_OF(older); i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &older[i]);
    }
    MPI_Comm_dup(MPI_COMM_WORLD, &left);
    for (size_t i = 0; i < COUNT_OF(older); i++) {
        MPI_Comm_free(&older[i]);
    }
    int root = test->rank;
    MPI_Bcast(&root, 1, MPI_INT, 0, left);
    CHECK_EQUAL(root, 0);
}

const struct test_case collective_cases[] = {
    {"collectives/shuffled-ranks", SCOPE_WORLD, shuffled_ranks},
    {"collectives/broadcast-between-types", SCOPE_BROADCAST, broadcast_between_types},
    {"collectives/displaced-reduce", SCOPE_WORLD, displaced_reduce},
    {"collectives/displaced-allreduce", SCOPE_WORLD, displaced_allreduce},
    {"collectives/left-to-finalize", SCOPE_WORLD, communicator_left_to_finalize},
    {0},
};
