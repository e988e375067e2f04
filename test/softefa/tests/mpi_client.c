/* SPDX-License-Identifier: BSD-3-Clause */
/* Two ranks that put the MTL under the software device's checks, for strictness.tap. */
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/raw_syscall.h"
#include "test/softefa/softefa.h"

enum {
    BYTES = 1 << 20,
    LONE_SENDS = 100,
    PROTECTION = PROT_READ | PROT_WRITE,
    ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS,
};

static const char *host;
static int rank;

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "mpi-client: failed: %s\n", what);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        exit(EXIT_FAILURE);
    }
}

static void transfer(uint8_t *data, int bytes, uint8_t value)
{
    if (rank == 0) {
        memset(data, value, (size_t)bytes);
        MPI_Send(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(data, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        require(data[0] == value && !memcmp(data, data + 1, (size_t)bytes - 1), "right data");
    }
}

/* Raw system calls pass by the hooks, so a cache that has no userfaultfd is not told. */
static void replace_pages_unseen(int culprit)
{
    uint8_t *data = mmap(NULL, BYTES, PROTECTION, ANONYMOUS, -1, 0);

    require(data && data != MAP_FAILED, "mmap");
    transfer(data, BYTES, 1);
    if (rank == culprit) {
        require(raw_syscall(SYS_munmap, data, BYTES, 0, 0) == 0, "munmap");
        require(raw_syscall(SYS_mmap, data, BYTES, PROTECTION, ANONYMOUS | MAP_FIXED_NOREPLACE) ==
                    (long)data,
                "mmap at the same address");
    }
    transfer(data, BYTES, 2);
}

/* The barrier ends first contact, and each one after it keeps the next send alone. */
static void send_alone(void)
{
    uint8_t data[8];
    uint64_t doorbells = 0;

    for (int i = 0; i < LONE_SENDS; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        uint64_t before = softefa()->counts(host).doorbells;
        transfer(data, sizeof(data), (uint8_t)i);
        uint64_t rung = softefa()->counts(host).doorbells - before;
        require(rank != 0 || rung > 0, "a doorbell before MPI_Send returns");
        doorbells += rung;
    }
    if (rank == 0) {
        printf("%d sends rang %" PRIu64 " doorbells\n", LONE_SENDS, doorbells);
    }
}

int main(int argc, char **argv)
{
    host = getenv("OMPI_COMM_WORLD_RANK");
    if (argc != 2 || !host || !softefa()) {
        fputs("Usage: softefa-run mpirun -n 2 mpi-client stale-sender|stale-receiver|lone-sends\n",
              stderr);
        return EXIT_FAILURE;
    }
    softefa()->set_host(host);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "stale-sender") == 0) {
        replace_pages_unseen(0);
    } else if (strcmp(argv[1], "stale-receiver") == 0) {
        replace_pages_unseen(1);
    } else {
        require(strcmp(argv[1], "lone-sends") == 0, "a known scenario");
        send_alone();
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
