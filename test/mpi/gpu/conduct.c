/* What is refused, what it costs, and who does the copying. These need two ranks. */
#include "ompi_config.h"

#include "ompi/request/request.h"

#include <stdio.h>
#include <stdlib.h>

#include "perf/pattern.h"
#include "test/mpi/gpu/gpu.h"

#define WORLD MPI_COMM_WORLD
#define PEER (1 - world_rank)
/* What pml/ob1 takes for such an exchange over btl/sm. */
#define OB1_COPIES 258

static void *gpu_pattern(size_t size, uint32_t serial)
{
    void *host = malloc(size), *memory = gpu_allocate(size);
    pattern_fill(host, size, serial, 0);
    gpu_copy(memory, host, size);
    free(host);
    return memory;
}

static void check_and_free(void *memory, size_t size, uint32_t serial)
{
    void *host = malloc(size);
    gpu_copy(host, memory, size);
    CHECK_EQUAL(pattern_match(host, size, serial, 0), size);
    free(host);
    gpu_free(memory);
}

/* Only rank 1's window memory is on the GPU, and both must learn of the failure. */
void case_errors(void)
{
    char host[KIB];
    void *memory = gpu_allocate(KIB);
    MPI_Win win;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_EQUAL(MPI_Win_create(world_rank ? memory : host, KIB, 1, MPI_INFO_NULL, WORLD, &win),
                MPI_ERR_WIN);
    CHECK_EQUAL(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win), MPI_SUCCESS);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (world_rank == 1) {
        CHECK_EQUAL(MPI_Win_attach(win, memory, KIB), MPI_ERR_RMA_ATTACH);
        CHECK_EQUAL(MPI_Buffer_attach(memory, KIB), MPI_ERR_BUFFER);
        CHECK(MPI_Pack_external("external32", memory, 4, MPI_INT, host, KIB, &(MPI_Aint){0}));
        CHECK(MPI_Unpack_external("external32", memory, KIB, &(MPI_Aint){0}, host, 4, MPI_INT));
    }
    MPI_Win_free(&win);
    gpu_free(memory);
}

void case_copies(void)
{
    size_t size = 16 * MIB;
    void *sent = gpu_pattern(size, (uint32_t)world_rank), *received = gpu_allocate(size);
    size_t before = gpu_copies();
    MPI_Sendrecv(sent, (int)size, MPI_BYTE, PEER, 0, received, (int)size, MPI_BYTE, PEER, 0, WORLD,
                 MPI_STATUS_IGNORE);
    size_t copies = gpu_copies() - before;
    printf("rank %d made %zu copies\n", world_rank, copies);
    CHECK(copies > 2 && copies <= OB1_COPIES);
    check_and_free(received, size, (uint32_t)PEER);
    gpu_free(sent);
}

/* Needs no GPU. The fast path shows in the requests that it makes. */
void case_fast_path(void)
{
    int received;
    MPI_Request both[2];
    MPI_Sendrecv(NULL, 0, MPI_INT, PEER, 0, NULL, 0, MPI_INT, PEER, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(&received, 1, MPI_INT, PEER, 0, WORLD, &both[0]);
    MPI_Isend(&world_rank, 1, MPI_INT, PEER, 0, WORLD, &both[1]);
    for (int i = 0; i < 2; i++) {
        const char *class = ((opal_object_t *)both[i])->obj_class->cls_name;
        CHECK_THAT(both[i] == &ompi_request_empty || strcmp(class, "ompi_mtl_efa_fast_t") == 0,
                   "request %d is a %s", i, class);
    }
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(received, PEER);
}

static const size_t sizes[] = {8, 40 * KIB, 300 * KIB, 3 * MIB};
#define SIZES ((int)COUNT_OF(sizes))

/* Makes no MPI call until the peer has sent all, received all but the last, and used the window. */
static void compute(const struct test *test)
{
    MPI_Request requests[2 * SIZES];
    void *sent[SIZES], *received[SIZES];
    for (int i = 0; i < SIZES; i++) {
        sent[i] = gpu_pattern(sizes[i], (uint32_t)i);
        received[i] = gpu_allocate(sizes[i]);
        MPI_Irecv(received[i], (int)sizes[i], MPI_BYTE, PEER, i, WORLD, &requests[i]);
        MPI_Isend(sent[i], (int)sizes[i], MPI_BYTE, PEER, i, WORLD, &requests[SIZES + i]);
    }
    marker_post(test, "computing");
    marker_wait_asleep(test, "served");
    MPI_Waitall(2 * SIZES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < SIZES; i++) {
        check_and_free(received[i], sizes[i], (uint32_t)(SIZES + i));
        gpu_free(sent[i]);
    }
}

static void deal_with_absent_peer(const struct test *test, MPI_Win win)
{
    MPI_Request receives[SIZES];
    void *received[SIZES];
    marker_wait_progressing(test, "computing");
    for (int i = 0; i < SIZES; i++) {
        received[i] = gpu_allocate(sizes[i]);
        MPI_Irecv(received[i], (int)sizes[i], MPI_BYTE, PEER, i, WORLD, &receives[i]);
    }
    for (int i = 0; i < SIZES; i++) {
        void *sent = gpu_pattern(sizes[i], (uint32_t)(SIZES + i));
        MPI_Ssend(sent, (int)sizes[i], MPI_BYTE, PEER, i, WORLD);
        gpu_free(sent);
    }
    MPI_Waitall(SIZES - 1, receives, MPI_STATUSES_IGNORE);
    int old = -1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, PEER, 0, win);
    MPI_Fetch_and_op(&world_size, &old, MPI_INT, PEER, 0, MPI_SUM, win);
    MPI_Win_unlock(PEER, win);
    CHECK_EQUAL(old, 0);
    marker_post(test, "served");
    MPI_Wait(&receives[SIZES - 1], MPI_STATUS_IGNORE);
    for (int i = 0; i < SIZES; i++) {
        check_and_free(received[i], sizes[i], (uint32_t)i);
    }
}

void case_computing(void)
{
    const struct test test = {.rank = world_rank, .peer = PEER};
    int word = 0;
    MPI_Win win;
    marker_set_directory(".");
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, WORLD, &win);
    if (world_rank == 0) {
        compute(&test);
    } else {
        deal_with_absent_peer(&test, win);
    }
    MPI_Win_free(&win);
}
