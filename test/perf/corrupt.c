/*
 * Preloaded under a benchmark, whose check must notice: flips the last bit of each message, and
 * makes each accumulate overwrite its target.
 */
#include <mpi.h>

static void corrupt(const void *buffer, int count, MPI_Datatype type)
{
    if (type == MPI_CHAR && count > 0) {
        ((char *)buffer)[count - 1] ^= 1;
    }
}

int MPI_Send(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm)
{
    corrupt(buf, count, datatype);
    return PMPI_Send(buf, count, datatype, dest, tag, comm);
}

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    corrupt(buf, count, datatype);
    return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

int MPI_Accumulate(const void *origin_addr, int origin_count, MPI_Datatype origin_datatype,
                   int target_rank, MPI_Aint target_disp, int target_count,
                   MPI_Datatype target_datatype, MPI_Op op, MPI_Win win)
{
    (void)op;
    return PMPI_Accumulate(origin_addr, origin_count, origin_datatype, target_rank, target_disp,
                           target_count, target_datatype, MPI_REPLACE, win);
}
