#include "perf/btl_put.h"

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/bml/base/base.h"

#include "perf/counting.h"

struct exposure {
    uint64_t address;
    uint8_t handle[MCA_BTL_REG_HANDLE_MAX_SIZE];
};

static mca_bml_base_btl_t *route;
static mca_btl_base_registration_handle_t *local_handle;
static uint8_t *local;
static struct exposure remote;

static mca_bml_base_btl_t *find_route(int peer)
{
    mca_bml_base_endpoint_t *endpoint =
        mca_bml_base_get_endpoint(ompi_comm_peer_lookup(MPI_COMM_WORLD, peer));
    for (size_t i = 0; endpoint && i < mca_bml_base_btl_array_get_size(&endpoint->btl_rdma); i++) {
        mca_bml_base_btl_t *candidate = mca_bml_base_btl_array_get_index(&endpoint->btl_rdma, i);
        if (candidate->btl->btl_flush && candidate->btl->btl_register_mem) {
            return candidate;
        }
    }
    counting_fail("no BTL with put and flush reaches the other rank. Fix: select efa or ofi.");
}

void btl_put_open(void *buffer, size_t size)
{
    int peer = 1 - ompi_comm_rank(MPI_COMM_WORLD);
    route = find_route(peer);
    local = buffer;
    local_handle = route->btl->btl_register_mem(route->btl, MCA_BTL_ENDPOINT_ANY, buffer, size,
                                                MCA_BTL_REG_FLAG_ACCESS_ANY);
    if (!local_handle) {
        counting_fail("the BTL cannot register %zu bytes. Fix: raise ulimit -l.", size);
    }
    struct exposure own = {.address = (uintptr_t)buffer};
    memcpy(own.handle, local_handle, route->btl->btl_registration_handle_size);
    MPI_Sendrecv(&own, sizeof own, MPI_BYTE, peer, 0, &remote, sizeof remote, MPI_BYTE, peer, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* With no callback, as osc/rdma puts where there is a flush. */
void btl_put(size_t offset, size_t size)
{
    int status = route->btl->btl_put(route->btl, route->btl_endpoint, local + offset,
                                     remote.address + offset, local_handle, (void *)remote.handle,
                                     size, 0, MCA_BTL_NO_ORDER, NULL, NULL, NULL);
    if (status != OPAL_SUCCESS) {
        counting_fail("a put failed with %d. Fix: give the BTL a deeper queue.", status);
    }
}

void btl_put_flush(void)
{
    route->btl->btl_flush(route->btl, NULL);
}

void btl_put_close(void)
{
    route->btl->btl_deregister_mem(route->btl, local_handle);
}
