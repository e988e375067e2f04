/* Threads that send their rank's first message to a peer all at once; threads.tap runs it. */
#include <pthread.h>
#include <stdio.h>

#include "test/mpi/harness.h"

enum {
    THREADS = 8
};

static int rank;
static int size;
static pthread_barrier_t together;

static void *greet_everyone(void *argument)
{
    int tag = *(const int *)argument;
    for (int step = 1; step < size; step++) {
        int from = (rank + size - step) % size;
        int heard = -1;
        pthread_barrier_wait(&together);
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, tag, &heard, 1, MPI_INT, from, tag,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(heard, from);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    check_set_case("first contact");

    pthread_t threads[THREADS];
    int tags[THREADS];
    pthread_barrier_init(&together, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        tags[i] = i;
        CHECK_EQUAL(pthread_create(&threads[i], NULL, greet_everyone, &tags[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    printf("rank %d passed\n", rank);
    MPI_Finalize();
    return 0;
}
