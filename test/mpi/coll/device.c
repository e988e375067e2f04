/* Device buffers, under Open MPI 5 with an accelerator that claims one array of one rank. */
#include "ompi_config.h"

#include <stdio.h>
#include <string.h>

#include "test/mpi/coll/cases.h"

#if OMPI_MAJOR_VERSION > 4
#include "opal/mca/accelerator/base/base.h"

static int device[64];

static int check_address(const void *address, int *device_id, uint64_t *flags)
{
    *device_id = 0;
    *flags = 0;
    return (uintptr_t)address - (uintptr_t)device < sizeof device;
}

static int copy(__attribute__((unused)) int to_id, __attribute__((unused)) int from_id, void *to,
                const void *from, size_t size,
                __attribute__((unused)) opal_accelerator_transfer_type_t type)
{
    memmove(to, from, size);
    return 0;
}

static void gather_into(int *output, bool is_ours)
{
    uint64_t carried = counter("coll_allgathers"), passed_on = counter("coll_passed_on");
    MPI_Allgather(&world_rank, 1, MPI_INT, output, 1, MPI_INT, MPI_COMM_WORLD);
    CHECK_EQUAL(output[world_size - 1], world_size - 1);
    CHECK_EQUAL(counter("coll_allgathers") - carried, is_ours);
    CHECK_EQUAL(counter("coll_passed_on") - passed_on, !is_ours);
}

void case_device(__attribute__((unused)) char **arguments)
{
    int host[64];
    if (world_rank == 1) {
        strcpy(opal_accelerator_base_selected_component.base_version.mca_component_name, "mock");
        opal_accelerator.check_addr = check_address;
        opal_accelerator.mem_copy = copy;
    }
    gather_into(host, true);
    gather_into(world_rank == 1 ? device : host, false);
    gather_into(host, true);
    MPI_Bcast(world_rank == 1 ? device : host, 1, MPI_INT, 0, MPI_COMM_WORLD);
}
#else
void case_device(__attribute__((unused)) char **arguments)
{
    CHECK_THAT(false, "this case needs Open MPI 5");
}
#endif
