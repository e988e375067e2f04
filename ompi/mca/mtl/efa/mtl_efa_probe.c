/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_Probe, MPI_Iprobe and their matched forms. */
#include "ompi/mca/mtl/efa/mtl_efa.h"

/* A prime, so that a loop over several sources does not always stop at the same one. */
#define MISSES_BETWEEN_CLOCK_READINGS 251

/* Set inside MPI_Probe and MPI_Mprobe, which pml/cm makes from our nonblocking probes. */
static _Thread_local const efac_envelope *awaited;
/* Set while a nonblocking probe that has missed makes progress. */
static _Thread_local const efac_envelope *missed;

void ompi_mtl_efa_describe_probe(why_builder *builder)
{
    if (awaited || missed) {
        why_add_probe(builder, awaited ? *awaited : *missed);
    }
}

static int waiting_probe(int source, int tag, ompi_communicator_t *comm,
                         ompi_status_public_t *status)
{
    efac_envelope pattern = ompi_mtl_efa_pattern(comm, source, tag);
    awaited = &pattern;
    int result = ompi_mtl_efa_cm.pml_probe(source, tag, comm, status);
    awaited = NULL;
    return result;
}

static int waiting_mprobe(int source, int tag, ompi_communicator_t *comm, ompi_message_t **message,
                          ompi_status_public_t *status)
{
    efac_envelope pattern = ompi_mtl_efa_pattern(comm, source, tag);
    awaited = &pattern;
    int result = ompi_mtl_efa_cm.pml_mprobe(source, tag, comm, message, status);
    awaited = NULL;
    return result;
}

void ompi_mtl_efa_probes_install(void)
{
    mca_pml.pml_probe = waiting_probe;
    mca_pml.pml_mprobe = waiting_mprobe;
}

/* MPI_Iprobe in a loop must make progress, and pml/cm leaves that to us. */
static bool probe_with_progress(efac_envelope pattern, efac_probe_result *result,
                                efac_message **claimed, ompi_status_public_t *status)
{
    if (!efac_probe(opal_common_efa_endpoint, pattern, result, claimed)) {
        missed = &pattern;
        opal_progress();
        missed = NULL;
        if (!efac_probe(opal_common_efa_endpoint, pattern, result, claimed)) {
            return false;
        }
    }
    if (status != MPI_STATUS_IGNORE) {
        status->MPI_SOURCE = result->rank;
        status->MPI_TAG = result->tag;
        status->_ucount = result->size;
        status->_cancelled = 0;
    }
    return true;
}

/* Sends the source a keepalive now and then. A probe posts no receive, so the core will not. */
static int keepalive_after_miss(const ompi_communicator_t *comm, int source)
{
    static _Thread_local unsigned misses;
    if (source == MPI_ANY_SOURCE || ++misses % MISSES_BETWEEN_CLOCK_READINGS != 0) {
        return OMPI_SUCCESS;
    }
    return ompi_mtl_efa_result(opal_common_efa_keepalive_source(opal_common_efa_context_of(comm),
                                                                source, awaited != NULL));
}

int ompi_mtl_efa_iprobe(IGNORED mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int source,
                        int tag, int *found, ompi_status_public_t *status)
{
    efac_probe_result result;
    *found = probe_with_progress(ompi_mtl_efa_pattern(comm, source, tag), &result, NULL, status);
    return *found ? OMPI_SUCCESS : keepalive_after_miss(comm, source);
}

int ompi_mtl_efa_improbe(IGNORED mca_mtl_base_module_t *mtl, ompi_communicator_t *comm, int source,
                         int tag, int *found, ompi_message_t **message,
                         ompi_status_public_t *status)
{
    /* Allocated first: a message once claimed cannot be put back. */
    ompi_message_t *handle = ompi_message_alloc();
    if (!handle) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    efac_probe_result result;
    efac_message *claimed;
    *found =
        probe_with_progress(ompi_mtl_efa_pattern(comm, source, tag), &result, &claimed, status);
    if (!*found) {
        ompi_message_return(handle);
        *message = MPI_MESSAGE_NULL;
        return keepalive_after_miss(comm, source);
    }
    /* The user may free the communicator before receiving the message. */
    OBJ_RETAIN(comm);
    opal_common_efa_take_over();
    handle->comm = comm;
    handle->req_ptr = claimed;
    handle->peer = result.rank;
    handle->count = result.size;
    *message = handle;
    return OMPI_SUCCESS;
}
