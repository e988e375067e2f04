/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reductions of GPU buffers. The CPU does the arithmetic, so each runs on host copies, whichever
 * component carries it. A rank decides that by itself.
 */
#ifndef OMPI_COLL_EFA_STAGED_H
#define OMPI_COLL_EFA_STAGED_H

#include "ompi/mca/coll/efa/coll_efa.h"
#include "opal/mca/common/efa/common_efa_gpu.h"

typedef struct ompi_coll_efa_staged {
    opal_common_efa_stand_in input;
    opal_common_efa_stand_in output;
    bool reads_output;
    size_t result_count;
} ompi_coll_efa_staged;

/* ---- coll_efa_staged.c ---- */

/* Wraps the communicator's reductions. Returns the module that holds them, to be released. */
mca_coll_base_module_t *ompi_coll_efa_stage_reductions(ompi_communicator_t *comm);
void ompi_coll_efa_unstage_reductions(mca_coll_base_module_t *base, ompi_communicator_t *comm);

/* ---- coll_efa_staged_request.c ---- */

void ompi_coll_efa_load_operands(const ompi_coll_efa_staged *call);
/* Stores the result if `status` is success, and frees the copies. Returns `status`. */
int ompi_coll_efa_finish_staged(const ompi_coll_efa_staged *call, int status);
/* Takes over a call that has made `*request`: replaces that with one that also does the copies. */
int ompi_coll_efa_follow_staged(const ompi_coll_efa_staged *call, int status,
                                ompi_request_t **request);
void ompi_coll_efa_staged_open(void);
void ompi_coll_efa_staged_close(void);

#endif
