/* Fills the addresses below libc, starts MPI, then uses its stack; registrations.tap runs it. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "test/mpi/message.h"

enum {
    BLOCKS = 4096,
    STACK_LEFT_UNUSED = 2 * MIB
};

static void use_stack(size_t bytes)
{
    volatile char frame[bytes];
    frame[0] = 1;
    CHECK_EQUAL(frame[0], 1);
}

int main(int argc, char **argv)
{
    for (int i = 0; i < BLOCKS; i++) {
        CHECK(mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    }
    MPI_Init(&argc, &argv);
    struct rlimit limit;
    CHECK_EQUAL(getrlimit(RLIMIT_STACK, &limit), 0);
    use_stack(limit.rlim_cur - STACK_LEFT_UNUSED);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
