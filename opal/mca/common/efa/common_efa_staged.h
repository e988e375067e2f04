/* SPDX-License-Identifier: BSD-3-Clause */
/* A call that runs on host copies of its GPU buffers, and the request that finishes one. */
#ifndef OPAL_COMMON_EFA_STAGED_H
#define OPAL_COMMON_EFA_STAGED_H

#include "opal/mca/common/efa/common_efa_gpu.h"

#include "ompi/request/request.h"

typedef struct opal_common_efa_staged {
    opal_common_efa_stand_in input;
    opal_common_efa_stand_in output;
    bool reads_output;
    size_t result_count;
} opal_common_efa_staged;

void opal_common_efa_load_operands(const opal_common_efa_staged *call);
/* Stores the result if `status` is success, and frees the copies. Returns `status`. */
int opal_common_efa_finish_staged(const opal_common_efa_staged *call, int status);
/*
 * Takes over a call that has made `*handle`: replaces that with one that also does the copies.
 * Its errors go to `owner`, which is a communicator or a file as `type` says.
 */
int opal_common_efa_follow_staged(const opal_common_efa_staged *call, int status,
                                  ompi_request_t **handle, ompi_request_type_t type,
                                  ompi_mpi_object_t owner);
void opal_common_efa_staged_open(void);
void opal_common_efa_staged_close(void);

#endif
