/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Preloaded to steer mtl/ofi round a libfabric 1.17 crash. MPI_Finalize removes the peers before
 * the endpoint's close waits for the last sends, and the efa provider dereferences the removed peer
 * when such a send was a repeat after RNR. With the peers kept, the close drains safely.
 */
#include "ompi_config.h"

#include "ompi/mca/mtl/mtl.h"

#include <mpi.h>

static int keep_procs(struct mca_mtl_base_module_t *mtl, size_t count, struct ompi_proc_t **procs)
{
    (void)mtl;
    (void)count;
    (void)procs;
    return OMPI_SUCCESS;
}

int MPI_Finalize(void)
{
    ompi_mtl->mtl_del_procs = keep_procs;
    return PMPI_Finalize();
}
