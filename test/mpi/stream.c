/* An endless checked stream from rank 0 to rank 1, for tests that disturb a job at work. */
#include "test/mpi/message.h"

enum {
    TAG = 1,
    WINDOW = 4
};

static void move_window(const struct test *test, uint64_t window)
{
    struct batch batch = {0};
    for (uint64_t seed = window * WINDOW; seed < (window + 1) * WINDOW; seed++) {
        (test->sender ? batch_send : batch_recv)(&batch, MIB, seed, peer_with_tag(test, TAG));
    }
    batch_wait(&batch);
}

/* Each rank leaves a file in the directory argv[1] once its first window has moved. */
int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    check_set_case("stream");
    struct test test = {0};
    MPI_Comm_rank(MPI_COMM_WORLD, &test.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &test.size);
    CHECK_THAT(argc == 2 && test.size == 2, "Usage: mpirun -n 2 stream EMPTY_DIRECTORY");
    test.peer = 1 - test.rank;
    test.sender = test.rank == 0;
    marker_set_directory(argv[1]);

    move_window(&test, 0);
    marker_post(&test, "streaming");
    for (uint64_t window = 1;; window++) {
        move_window(&test, window);
    }
}
