/* Runs the model for a range of seeds, and proves that osc/efa carried each. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "test/mpi/rma_model/model.h"

enum {
    EPOCHS = 10
};

static const char usage[] =
    "Usage: rma-model [--any-transport] FIRST_SEED SEEDS\n"
    "A seed gives the same calls whenever the number of ranks is the same.\n"
    "  --any-transport  check no counter, so that the model can run on another component\n"
    "RMA_MODEL_TRACE=1 in the environment prints every operation.\n";

static bool spans_nodes(void)
{
    MPI_Comm node;
    int neighbours;
    int size;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_free(&node);
    return neighbours < size;
}

static void run_seed(uint64_t seed, int world_rank, bool may_allocate)
{
    static char name[32];
    snprintf(name, sizeof(name), "seed %" PRIu64, seed);
    check_set_case(name);
    if (world_rank == 0) {
        puts(name); /* for a run that hangs or crashes */
        fflush(stdout);
    }
    struct model *model = allocate_zeroed(1, sizeof(*model));
    model->seed = seed;
    model->common = scramble(seed);
    model->own = scramble(model->common + 1 + (uint64_t)world_rank);
    model->traces = world_rank == 0 && getenv("RMA_MODEL_TRACE");
    uint64_t before = counter("osc_operations");
    window_open(model, may_allocate);
    epochs_run(model, EPOCHS);
    check_set_step("after the last epoch");
    reference_check_tickets(model);
    window_close(model);
    uint64_t carried = counter("osc_operations") - before;
    CHECK_THAT(!counters_are_open() || carried >= model->calls,
               "osc/efa took %" PRIu64 " of %" PRIu64 " operations", carried, model->calls);
    patches_release(model->kept, KEPT_LAYOUTS);
    free(model);
}

int main(int argc, char **argv)
{
    bool any_transport = argc > 1 && strcmp(argv[1], "--any-transport") == 0;
    if (argc != 3 + any_transport) {
        fputs(usage, stderr);
        return EXIT_FAILURE;
    }
    uint64_t first = strtoull(argv[argc - 2], NULL, 10);
    uint64_t seeds = strtoull(argv[argc - 1], NULL, 10);
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!any_transport) {
        counters_open();
    }
    /* Within one node, an allocated window belongs to osc/sm. */
    bool may_allocate = spans_nodes();
    for (uint64_t seed = first; seed < first + seeds; seed++) {
        run_seed(seed, rank, may_allocate);
    }
    counters_close();
    MPI_Finalize();
    if (rank == 0) {
        printf("%" PRIu64 " seeds passed, with %d reductions untried\n", seeds,
               reductions_untried());
    }
    return EXIT_SUCCESS;
}
