/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reductions of GPU buffers. The CPU does the arithmetic, so each runs on host copies, whichever
 * component carries it. A rank decides that by itself.
 */
#ifndef OMPI_COLL_EFA_STAGED_H
#define OMPI_COLL_EFA_STAGED_H

#include "ompi/mca/coll/efa/coll_efa.h"

/* Wraps the communicator's reductions. Returns the module that holds them, to be released. */
mca_coll_base_module_t *ompi_coll_efa_stage_reductions(ompi_communicator_t *comm);
void ompi_coll_efa_unstage_reductions(mca_coll_base_module_t *base, ompi_communicator_t *comm);

#endif
