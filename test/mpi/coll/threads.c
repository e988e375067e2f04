/* The random collectives from several threads at once, each on communicators of its own. */
#include "opal/mca/common/efa/common_efa_threads.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/pml/pml.h"

#include <pthread.h>

#include "test/mpi/coll/cases.h"

enum {
    THREADS = 3
};

struct worker {
    pthread_t thread;
    MPI_Comm comm;
    uint64_t seed;
};

static ompi_request_fns_t waits;
static mca_pml_base_module_t pml;

/* ThreadSanitizer cannot see that coll/tuned, which serves some calls, waits for its requests. */
static int wait_for_one(ompi_request_t **request, ompi_status_public_t *status)
{
    int result = waits.req_wait(request, status);
    opal_common_efa_take_over();
    return result;
}

static int wait_for_any(size_t count, ompi_request_t **requests, int *index,
                        ompi_status_public_t *status)
{
    int result = waits.req_wait_any(count, requests, index, status);
    opal_common_efa_take_over();
    return result;
}

static int wait_for_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses)
{
    int result = waits.req_wait_all(count, requests, statuses);
    opal_common_efa_take_over();
    return result;
}

static int receive(void *buffer, size_t count, ompi_datatype_t *type, int source, int tag,
                   ompi_communicator_t *comm, ompi_status_public_t *status)
{
    int result = pml.pml_recv(buffer, count, type, source, tag, comm, status);
    opal_common_efa_take_over();
    return result;
}

static void *run_worker(void *argument)
{
    const struct worker *worker = argument;
    model_run(worker->comm, worker->seed, 256 * KIB, false);
    return NULL;
}

/* Open MPI 5 may deadlock if threads make communicators at once, so they only set them up. */
static void run_workers(uint64_t first_seed)
{
    struct worker workers[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        workers[i] =
            (struct worker){.comm = model_communicator(first_seed + i), .seed = first_seed + i};
    }
    for (unsigned i = 0; i < THREADS; i++) {
        CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]), 0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        MPI_Comm_free(&workers[i].comm);
    }
}

/* Otherwise threads race on Open MPI's table of processes, which grows with each new peer. */
static void meet_every_rank(void)
{
    for (int offset = 1; offset < world_size; offset++) {
        int word = 0;
        MPI_Sendrecv_replace(&word, 1, MPI_INT, (world_rank + offset) % world_size, 0,
                             MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

/* Takes the first seed and the number of seeds for each thread. */
void case_threads(char **arguments)
{
    meet_every_rank();
    pml = mca_pml;
    mca_pml.pml_recv = receive;
    waits = ompi_request_functions;
    ompi_request_functions.req_wait = wait_for_one;
    ompi_request_functions.req_wait_any = wait_for_any;
    ompi_request_functions.req_wait_all = wait_for_all;
    for (int round = 0; round < number_in(arguments[1]); round++) {
        run_workers((uint64_t)number_in(arguments[0]) + (uint64_t)round * THREADS);
    }
}
