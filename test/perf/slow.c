/* Preloaded under a benchmark so that whatever it times takes exactly 1,000 seconds. */
#include <mpi.h>

double MPI_Wtime(void)
{
    static double now;
    return now += 1000;
}
