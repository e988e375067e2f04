/* SPDX-License-Identifier: BSD-3-Clause */
/* The efa MTL: turns pml/cm's calls and MPI's types into calls on the endpoint. */
#ifndef OMPI_MTL_EFA_H
#define OMPI_MTL_EFA_H

#include "opal/mca/common/efa/common_efa_compat.h"

#include "opal/mca/common/efa/common_efa_threads.h"
#include "opal/mca/common/efa/why/sources.h"
#include "ompi/mca/mtl/mtl.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/message/message.h"
#include "opal/runtime/opal_progress.h"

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

static inline const ompi_request_t *ompi_mtl_efa_cm_request_of(const efac_request *core)
{
    return EFAC_CONTAINER(core, ompi_mtl_efa_request, core)->super.ompi_req;
}

/*
 * c_pml_comm points to a table of these: each rank's address, complemented so that 0 means not
 * looked up yet. If the ranks number the communicator differently, the table stays 0 and an
 * ompi_mtl_efa_route_entry for each rank follows it. So other communicators need no extra test.
 */
typedef _Atomic fi_addr_t ompi_mtl_efa_rank_entry;

typedef struct ompi_mtl_efa_route_entry {
    ompi_mtl_efa_rank_entry address;
    uint32_t context;
} ompi_mtl_efa_route_entry;

/* Where a send goes: the peer, and its number for the communicator. */
typedef struct ompi_mtl_efa_route {
    fi_addr_t address;
    uint32_t context;
} ompi_mtl_efa_route;

extern mca_mtl_base_module_t ompi_mtl_efa_module;
extern bool ompi_mtl_efa_wants_fast_path;
/* pml/cm's entries, as they were in mca_pml before we replaced some. */
extern mca_pml_base_module_t ompi_mtl_efa_cm;

#define OMPI_MTL_EFA_REQUESTS_PER_GROWTH 64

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

/* Each replaces some entries of mca_pml, and passes the calls that it does not serve on. */
void ompi_mtl_efa_probes_install(void);
void ompi_mtl_efa_own_sends_install(void);
void ompi_mtl_efa_fast_path_install(void);
/* Each frees its requests. */
void ompi_mtl_efa_own_sends_close(void);
void ompi_mtl_efa_fast_path_close(void);

/* Each returns the MPI request of a core request that its file has made, and otherwise NULL. */
const ompi_request_t *ompi_mtl_efa_fast_request_of(const efac_request *core);
const ompi_request_t *ompi_mtl_efa_own_send_of(const efac_request *core);
const ompi_request_t *ompi_mtl_efa_held_send_of(const efac_request *core);
const ompi_request_t *ompi_mtl_efa_send_of(const efac_request *core);
const ompi_request_t *ompi_mtl_efa_receive_of(const efac_request *core);
/* Tells a snapshot what the calling thread probes for. */
void ompi_mtl_efa_describe_probe(why_builder *builder);

/* Fills in the contexts of the route table. Waits for every rank of the communicator. */
int ompi_mtl_efa_gather_contexts(ompi_communicator_t *comm);

EFAC_COLD ompi_mtl_efa_route ompi_mtl_efa_look_up(ompi_communicator_t *comm, int rank);
EFAC_COLD int ompi_mtl_efa_error_class(int status);

/* The request of a blocking call, which keeps it on its stack. */
typedef struct ompi_mtl_efa_blocking {
    efac_request core;
    ompi_request_t waited_on;
} ompi_mtl_efa_blocking;

void ompi_mtl_efa_blocking_complete(efac_request *core);
/* The request's envelope and data must be filled in. Returns an MPI error class. */
int ompi_mtl_efa_send_and_wait(fi_addr_t address, ompi_mtl_efa_blocking *request);

EFAC_INLINE void ompi_mtl_efa_blocking_init(ompi_mtl_efa_blocking *request)
{
    request->core.complete = ompi_mtl_efa_blocking_complete;
    request->waited_on.req_complete = REQUEST_PENDING;
    request->waited_on.req_complete_cb = NULL;
    request->waited_on.req_status.MPI_ERROR = MPI_SUCCESS;
}

/* Counted across waits, so that many short waits cannot starve Open MPI's other components. */
extern unsigned ompi_mtl_efa_polls;
#define OMPI_MTL_EFA_POLLS_PER_PROGRESS 32

/* Mostly polls the endpoint alone: only it can complete the request, and opal_progress is slow. */
EFAC_INLINE void ompi_mtl_efa_poll_until_complete(const ompi_request_t *request)
{
    while (!REQUEST_COMPLETE(request)) {
        if (++ompi_mtl_efa_polls % OMPI_MTL_EFA_POLLS_PER_PROGRESS == 0) {
            opal_progress();
        } else {
            efac_progress(opal_common_efa_endpoint);
        }
    }
}

EFAC_INLINE void ompi_mtl_efa_blocking_wait(ompi_mtl_efa_blocking *request)
{
    if (EFAC_LIKELY(!opal_using_threads() && !opal_progress_yield_when_idle)) {
        ompi_mtl_efa_poll_until_complete(&request->waited_on);
        return;
    }
    ompi_request_wait_completion(&request->waited_on);
    opal_common_efa_take_over();
}

EFAC_INLINE ompi_mtl_efa_rank_entry *ompi_mtl_efa_rank_table(const ompi_communicator_t *comm)
{
    return (ompi_mtl_efa_rank_entry *)comm->c_pml_comm;
}

EFAC_INLINE ompi_mtl_efa_route_entry *ompi_mtl_efa_route_table(const ompi_communicator_t *comm)
{
    return (void *)(ompi_mtl_efa_rank_table(comm) + comm->c_remote_group->grp_proc_count);
}

/* The route's address is FI_ADDR_NOTAVAIL until the first send to that rank. */
EFAC_INLINE ompi_mtl_efa_route ompi_mtl_efa_known_route(const ompi_communicator_t *comm, int rank)
{
    fi_addr_t address =
        ~atomic_load_explicit(&ompi_mtl_efa_rank_table(comm)[rank], memory_order_relaxed);
    if (EFAC_LIKELY(address != FI_ADDR_NOTAVAIL) || !opal_common_efa_contexts_differ(comm)) {
        return (ompi_mtl_efa_route){address, opal_common_efa_context_of(comm)};
    }
    ompi_mtl_efa_route_entry *entry = &ompi_mtl_efa_route_table(comm)[rank];
    address = ~atomic_load_explicit(&entry->address, memory_order_relaxed);
    return (ompi_mtl_efa_route){address, entry->context};
}

EFAC_INLINE ompi_mtl_efa_route ompi_mtl_efa_route_to(ompi_communicator_t *comm, int rank)
{
    ompi_mtl_efa_route route = ompi_mtl_efa_known_route(comm, rank);
    return EFAC_LIKELY(route.address != FI_ADDR_NOTAVAIL) ? route
                                                          : ompi_mtl_efa_look_up(comm, rank);
}

EFAC_INLINE efac_envelope ompi_mtl_efa_envelope(const ompi_communicator_t *comm,
                                                ompi_mtl_efa_route route, int tag, uint32_t flags)
{
    return (efac_envelope){route.context, flags, comm->c_my_rank, tag};
}

/* Fills in a send request, and returns the destination's address. */
EFAC_INLINE fi_addr_t ompi_mtl_efa_describe_send(efac_request *core, ompi_communicator_t *comm,
                                                 int destination, int tag,
                                                 opal_convertor_t *convertor,
                                                 mca_pml_base_send_mode_t mode, bool waits)
{
    /* A buffered send is reported complete at once, so nothing may hold it back. */
    uint32_t flags = waits || mode == MCA_PML_BASE_SEND_BUFFERED ? 0 : EFAC_SEND_MAY_HOLD;
    flags |= mode == MCA_PML_BASE_SEND_SYNCHRONOUS ? EFAC_SEND_SYNC : 0;
    ompi_mtl_efa_route route = ompi_mtl_efa_route_to(comm, destination);
    core->envelope = ompi_mtl_efa_envelope(comm, route, tag, flags);
    core->awaits_match = false;
    opal_common_efa_describe(convertor, core);
    if (EFAC_UNLIKELY(core->memory == EFAC_MEMORY_GPU)) {
        core->envelope.flags &= ~(uint32_t)EFAC_SEND_MAY_HOLD;
    }
    return route.address;
}

static inline bool ompi_mtl_efa_try_send(fi_addr_t address, const efac_request *core)
{
    return !core->packer && !(core->envelope.flags & EFAC_SEND_SYNC) &&
           efac_try_send(opal_common_efa_endpoint, address, core->envelope, core->buffer,
                         core->size);
}

/* What a receive or a probe looks for. */
EFAC_INLINE efac_envelope ompi_mtl_efa_pattern(const ompi_communicator_t *comm, int source, int tag)
{
    return (efac_envelope){opal_common_efa_context_of(comm), 0, source, tag};
}

EFAC_INLINE int ompi_mtl_efa_result(int status)
{
    return EFAC_LIKELY(status == 0) ? MPI_SUCCESS : ompi_mtl_efa_error_class(status);
}

/* When one request of an array fails, Open MPI frees all that show an error, even pending ones. */
EFAC_INLINE void ompi_mtl_efa_clear_error(ompi_request_t *request)
{
    request->req_status.MPI_ERROR = MPI_SUCCESS;
}

/* Sets every field but MPI_ERROR, which a blocking receive must leave alone. */
EFAC_INLINE void ompi_mtl_efa_fill_status(ompi_status_public_t *status, const efac_request *receive)
{
    status->MPI_SOURCE = receive->envelope.rank;
    status->MPI_TAG = receive->envelope.tag;
    status->_ucount = receive->received;
    status->_cancelled = receive->status == -FI_ECANCELED;
}

#endif
