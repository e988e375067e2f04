/* Under ULFM, the last rank dies and the others carry on without it; steering.tap runs it. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "test/mpi/message.h"

#include <mpi-ext.h>

#ifdef OMPI_HAVE_MPI_EXT_FTMPI

static void pass_round(MPI_Comm comm)
{
    int rank;
    int size;
    struct batch batch = {0};
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int tag = 0; tag < PROTOCOL_COUNT; tag++) {
        size_t bytes = protocol_sizes[tag];
        batch_send(&batch, bytes, bytes, (struct envelope){(rank + 1) % size, tag, comm});
        batch_recv(&batch, bytes, bytes, (struct envelope){(rank + size - 1) % size, tag, comm});
    }
    batch_wait(&batch);
}

int main(void)
{
    int rank;
    int size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    pass_round(MPI_COMM_WORLD);
    if (rank == size - 1) {
        for (int other = 0; other < rank; other++) {
            recv_seeded(0, 0, other, PROTOCOL_COUNT, MPI_COMM_WORLD);
        }
        raise(SIGKILL);
    }
    send_seeded(0, 0, size - 1, PROTOCOL_COUNT, MPI_COMM_WORLD);
    struct message message = message_create(MIB);
    CHECK(MPI_Send(MESSAGE_ARGS(message), size - 1, 0, MPI_COMM_WORLD) != MPI_SUCCESS);
    MPI_Comm rest;
    CHECK_EQUAL(MPIX_Comm_shrink(MPI_COMM_WORLD, &rest), MPI_SUCCESS);
    pass_round(rest);
    puts("survived");
    fflush(stdout);
    return MPI_Finalize();
}

#else

int main(void)
{
    fputs("this program needs an Open MPI with ULFM\n", stderr);
    return EXIT_FAILURE;
}

#endif
