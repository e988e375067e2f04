/* Preloaded under a benchmark to flip the last bit that it sends, which -c must notice. */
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
