/* SPDX-License-Identifier: BSD-3-Clause */
/* The efa MTL: MPI's types in, calls on the endpoint out. */
#ifndef OMPI_MTL_EFA_H
#define OMPI_MTL_EFA_H

#include "opal/mca/common/efa/common_efa_compat.h"

#include "ompi/mca/mtl/efa/mtl_efa_threads.h"
#include "ompi/mca/mtl/mtl.h"
#include "ompi/message/message.h"

#include <stdatomic.h>

/* NOLINTNEXTLINE(misc-redundant-expression): that they are equal is the point */
_Static_assert(MPI_ANY_SOURCE == EFAC_ANY_RANK && MPI_ANY_TAG == EFAC_ANY_TAG,
               "wildcards are passed down as they are");

/* What pml/cm allocates for us at the end of each of its requests. */
typedef struct ompi_mtl_efa_request {
    mca_mtl_request_t super;
    efac_request core;
    /* For ompi_mtl_efa_send_held. */
    atomic_int holders;
    ompi_request_free_fn_t cm_free;
} ompi_mtl_efa_request;

/* A communicator's addresses by rank, complemented so that zero means not yet looked up. */
typedef _Atomic fi_addr_t ompi_mtl_efa_rank_entry;

extern mca_mtl_base_module_t ompi_mtl_efa_module;
extern bool ompi_mtl_efa_wants_fast_path;

int ompi_mtl_efa_send(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int destination,
                      int tag, opal_convertor_t *convertor, mca_pml_base_send_mode_t mode);
int ompi_mtl_efa_isend(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int destination,
                       int tag, opal_convertor_t *convertor, mca_pml_base_send_mode_t mode,
                       bool blocking, mca_mtl_request_t *mtl_request);
int ompi_mtl_efa_irecv(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int source, int tag,
                       opal_convertor_t *convertor, mca_mtl_request_t *mtl_request);
int ompi_mtl_efa_imrecv(mca_mtl_base_module_t *mtl, opal_convertor_t *convertor,
                        ompi_message_t **message, mca_mtl_request_t *mtl_request);
int ompi_mtl_efa_cancel(mca_mtl_base_module_t *mtl, mca_mtl_request_t *mtl_request, int flag);
int ompi_mtl_efa_iprobe(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int source, int tag,
                        int *found, ompi_status_public_t *status);
int ompi_mtl_efa_improbe(mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int source, int tag,
                         int *found, ompi_message_t **message, ompi_status_public_t *status);

/* As efac_send, for a request of pml/cm that another thread may complete. */
int ompi_mtl_efa_send_held(fi_addr_t address, ompi_mtl_efa_request *send, bool buffered);

/* Both are safe to call more than once. */
void ompi_mtl_efa_fast_path_install(void);
void ompi_mtl_efa_fast_path_remove(void);
void ompi_mtl_efa_buffered_install(void);

EFAC_COLD fi_addr_t ompi_mtl_efa_look_up(ompi_communicator_t *comm, int rank);
EFAC_COLD int ompi_mtl_efa_error_class(int status);

/* A request for a call that waits, and so can keep it on its stack. */
typedef struct ompi_mtl_efa_blocking {
    efac_request core;
    ompi_request_t waited_on;
} ompi_mtl_efa_blocking;

void ompi_mtl_efa_blocking_complete(efac_request *core);
/* For a request whose envelope and data are filled in. Returns an MPI error class. */
int ompi_mtl_efa_send_and_wait(fi_addr_t address, ompi_mtl_efa_blocking *request);

EFAC_INLINE void ompi_mtl_efa_blocking_init(ompi_mtl_efa_blocking *request)
{
    request->core.complete = ompi_mtl_efa_blocking_complete;
    request->waited_on.req_complete = REQUEST_PENDING;
    request->waited_on.req_complete_cb = NULL;
    request->waited_on.req_status.MPI_ERROR = MPI_SUCCESS;
}

EFAC_INLINE void ompi_mtl_efa_blocking_wait(ompi_mtl_efa_blocking *request)
{
    ompi_request_wait_completion(&request->waited_on);
    ompi_mtl_efa_take_over();
}

EFAC_INLINE ompi_mtl_efa_rank_entry *ompi_mtl_efa_rank_table(const ompi_communicator_t *comm)
{
    return (ompi_mtl_efa_rank_entry *)comm->c_pml_comm;
}

/* FI_ADDR_NOTAVAIL until the first send to that rank. */
EFAC_INLINE fi_addr_t ompi_mtl_efa_known_address(const ompi_communicator_t *comm, int rank)
{
    return ~atomic_load_explicit(&ompi_mtl_efa_rank_table(comm)[rank], memory_order_relaxed);
}

EFAC_INLINE fi_addr_t ompi_mtl_efa_address(ompi_communicator_t *comm, int rank)
{
    fi_addr_t address = ompi_mtl_efa_known_address(comm, rank);
    return EFAC_LIKELY(address != FI_ADDR_NOTAVAIL) ? address : ompi_mtl_efa_look_up(comm, rank);
}

EFAC_INLINE efac_envelope ompi_mtl_efa_envelope(const ompi_communicator_t *comm, int rank, int tag,
                                                uint32_t flags)
{
    return (efac_envelope){opal_common_efa_context_of(comm), flags, rank, tag};
}

EFAC_INLINE int ompi_mtl_efa_result(int status)
{
    return EFAC_LIKELY(status == 0) ? MPI_SUCCESS : ompi_mtl_efa_error_class(status);
}

/* Everything but MPI_ERROR, which a blocking receive must leave alone. */
EFAC_INLINE void ompi_mtl_efa_fill_status(ompi_status_public_t *status, const efac_request *receive)
{
    status->MPI_SOURCE = receive->envelope.rank;
    status->MPI_TAG = receive->envelope.tag;
    status->_ucount = receive->received;
    status->_cancelled = receive->status == -FI_ECANCELED;
}

#endif
