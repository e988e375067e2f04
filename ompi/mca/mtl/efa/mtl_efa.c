/* SPDX-License-Identifier: BSD-3-Clause */
/* The module: processes, communicators and finalizing. */
#include "ompi/mca/mtl/efa/mtl_efa.h"

#include "ompi/mca/pml/base/base.h"
#include "ompi/proc/proc.h"

#include <dlfcn.h>

mca_pml_base_module_t ompi_mtl_efa_cm;
static bool entries_replaced;

/*
 * Are the entries of mca_pml that we replace all pml/cm's own? Monitoring and tools wrap them too,
 * and must keep seeing every call. False once we have replaced them.
 */
static bool entries_are_cms(void)
{
    const mca_pml_base_component_t *pml = &mca_pml_base_selected_component;
    const void *entries[] = {(void *)mca_pml.pml_send,       (void *)mca_pml.pml_isend,
                             (void *)mca_pml.pml_recv,       (void *)mca_pml.pml_irecv,
                             (void *)mca_pml.pml_probe,      (void *)mca_pml.pml_mprobe,
                             (void *)mca_pml.pml_isend_init, (void *)mca_pml.pml_start};
    Dl_info cm;
    Dl_info entry;
    bool all = strcmp(pml->pmlm_version.mca_component_name, "cm") == 0 &&
               dladdr((void *)pml->pmlm_init, &cm);
    for (size_t i = 0; all && i < EFAC_COUNT_OF(entries); i++) {
        all = dladdr(entries[i], &entry) && entry.dli_fbase == cm.dli_fbase;
    }
    return all;
}

static const ompi_request_t *request_of(const efac_request *core)
{
    const ompi_request_t *request = ompi_mtl_efa_fast_request_of(core);
    request = request ? request : ompi_mtl_efa_receive_of(core);
    request = request ? request : ompi_mtl_efa_send_of(core);
    request = request ? request : ompi_mtl_efa_own_send_of(core);
    return request ? request : ompi_mtl_efa_held_send_of(core);
}

/* Our first call after the PML is chosen. The peers are looked up later, at their first send. */
static int add_procs(IGNORED mca_mtl_base_module_t *mtl, IGNORED size_t count,
                     IGNORED ompi_proc_t **procs)
{
    opal_common_efa_why.request_of = request_of;
    opal_common_efa_why.describe[WHY_FROM_PROBES] = ompi_mtl_efa_describe_probe;
    opal_common_efa_start();
    mca_pml.pml_dump = why_dump_queues;
    if (entries_are_cms()) {
        entries_replaced = true;
        ompi_mtl_efa_cm = mca_pml;
        ompi_mtl_efa_probes_install();
        ompi_mtl_efa_own_sends_install();
        ompi_mtl_efa_fast_path_install();
    }
    return OMPI_SUCCESS;
}

static int del_procs(IGNORED mca_mtl_base_module_t *mtl, size_t count, ompi_proc_t **procs)
{
    for (size_t i = 0; i < count; i++) {
        opal_common_efa_forget(procs[i]->super.proc_name);
    }
    return OMPI_SUCCESS;
}

/*
 * Drops the messages that were never received on a context, since contexts are reused. add_comm
 * does so again for late ones, if a barrier follows: the new communicator's cannot be there yet.
 */
static void discard_unreceived(ompi_communicator_t *comm)
{
    if (!OMPI_COMM_IS_INTRINSIC(comm)) {
        efac_discard_unexpected(opal_common_efa_endpoint, opal_common_efa_context_of(comm));
    }
}

static int add_comm(IGNORED mca_mtl_base_module_t *mtl, ompi_communicator_t *comm)
{
    if (opal_common_efa_starts_with_barrier(comm)) {
        discard_unreceived(comm);
    }
    size_t ranks = (size_t)ompi_group_size(comm->c_remote_group);
    size_t per_rank =
        sizeof(ompi_mtl_efa_rank_entry) +
        (opal_common_efa_contexts_differ(comm) ? sizeof(ompi_mtl_efa_route_entry) : 0);
    ompi_mtl_efa_rank_entry *table = comm == MPI_COMM_WORLD ? opal_common_efa_job_addresses()
                                                            : efac_alloc_zeroed(ranks * per_rank);
    comm->c_pml_comm = (void *)table;
    int status =
        opal_common_efa_contexts_differ(comm) ? ompi_mtl_efa_gather_contexts(comm) : OMPI_SUCCESS;
    if (status != OMPI_SUCCESS) {
        free((void *)table);
        comm->c_pml_comm = NULL;
    }
    return status;
}

static int del_comm(IGNORED mca_mtl_base_module_t *mtl, ompi_communicator_t *comm)
{
    if (comm != MPI_COMM_WORLD) {
        free(comm->c_pml_comm);
    }
    comm->c_pml_comm = NULL;
    if (opal_common_efa_endpoint) {
        discard_unreceived(comm);
        efac_release_context(opal_common_efa_endpoint, opal_common_efa_context_of(comm));
    }
    return OMPI_SUCCESS;
}

static int finalize_mtl(IGNORED mca_mtl_base_module_t *mtl)
{
    opal_common_efa_close();
    if (entries_replaced) {
        entries_replaced = false;
        mca_pml.pml_send = ompi_mtl_efa_cm.pml_send;
        mca_pml.pml_isend = ompi_mtl_efa_cm.pml_isend;
        mca_pml.pml_isend_init = ompi_mtl_efa_cm.pml_isend_init;
        mca_pml.pml_start = ompi_mtl_efa_cm.pml_start;
        mca_pml.pml_recv = ompi_mtl_efa_cm.pml_recv;
        mca_pml.pml_irecv = ompi_mtl_efa_cm.pml_irecv;
        ompi_mtl_efa_fast_path_close();
        ompi_mtl_efa_own_sends_close();
    }
    return OMPI_SUCCESS;
}

ompi_mtl_efa_route ompi_mtl_efa_look_up(ompi_communicator_t *comm, int rank)
{
    fi_addr_t address =
        opal_common_efa_address_of(opal_common_efa_member(comm->c_remote_group, rank));
    ompi_mtl_efa_rank_entry *entry = opal_common_efa_contexts_differ(comm)
                                         ? &ompi_mtl_efa_route_table(comm)[rank].address
                                         : &ompi_mtl_efa_rank_table(comm)[rank];
    atomic_store(entry, ~address);
    return ompi_mtl_efa_known_route(comm, rank);
}

int ompi_mtl_efa_error_class(int status)
{
    switch (status) {
    case -FI_ECANCELED:
        return MPI_SUCCESS;
    case -FI_ETRUNC:
        return MPI_ERR_TRUNCATE;
    default:
        return MPI_ERR_OTHER;
    }
}

mca_mtl_base_module_t ompi_mtl_efa_module = {
    .mtl_max_contextid = EFAC_CONTEXT_LIMIT - 1,
    .mtl_max_tag = INT32_MAX,
    .mtl_request_size = sizeof(ompi_mtl_efa_request) - sizeof(mca_mtl_request_t),
    .mtl_flags = OPAL_COMMON_EFA_MTL_FLAGS,
    .mtl_add_procs = add_procs,
    .mtl_del_procs = del_procs,
    .mtl_finalize = finalize_mtl,
    .mtl_send = ompi_mtl_efa_send,
    .mtl_isend = ompi_mtl_efa_isend,
    .mtl_irecv = ompi_mtl_efa_irecv,
    .mtl_iprobe = ompi_mtl_efa_iprobe,
    .mtl_imrecv = ompi_mtl_efa_imrecv,
    .mtl_improbe = ompi_mtl_efa_improbe,
    .mtl_cancel = ompi_mtl_efa_cancel,
    .mtl_add_comm = add_comm,
    .mtl_del_comm = del_comm,
};
