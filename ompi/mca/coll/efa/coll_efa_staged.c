/* SPDX-License-Identifier: BSD-3-Clause */
/* The entries that wrap every reduction, in its blocking, nonblocking and persistent form. */
#include "ompi/mca/coll/efa/coll_efa_staged.h"
#include "opal/mca/common/efa/common_efa_staged.h"

typedef opal_common_efa_count count_t;

#define ROOTED(...) __VA_ARGS__,
#define UNROOTED(...)

/* Its name, the type of its count, and whether it has a root. */
#define REDUCTIONS(X)                          \
    X(allreduce, count_t, UNROOTED)            \
    X(scan, count_t, UNROOTED)                 \
    X(exscan, count_t, UNROOTED)               \
    X(reduce, count_t, ROOTED)                 \
    X(reduce_scatter_block, count_t, UNROOTED) \
    X(reduce_scatter, opal_common_efa_counts, UNROOTED)

#define EACH_FORM(X, name) X(name) X(i##name) X(name##_init)

typedef struct ompi_coll_efa_stager_t {
    mca_coll_base_module_t super;
#define FIELDS(name, ...) EACH_FORM(OMPI_COLL_EFA_PREVIOUS_FIELDS, name)
    REDUCTIONS(FIELDS)
    OMPI_COLL_EFA_PREVIOUS_FIELDS(reduce_local)
} ompi_coll_efa_stager_t;

/* ---- How many elements this rank gives and gets ---- */

typedef struct amounts {
    size_t input;
    size_t output;
} amounts;

static amounts amounts_of_allreduce(count_t count, IGNORED ompi_communicator_t *comm)
{
    return (amounts){(size_t)count, (size_t)count};
}

#define amounts_of_scan amounts_of_allreduce

static amounts amounts_of_exscan(count_t count, ompi_communicator_t *comm)
{
    return (amounts){(size_t)count, ompi_comm_rank(comm) > 0 ? (size_t)count : 0};
}

static amounts amounts_of_reduce(count_t count, int root, ompi_communicator_t *comm)
{
    bool gets = OMPI_COMM_IS_INTER(comm) ? root == MPI_ROOT : root == ompi_comm_rank(comm);
    return (amounts){root >= 0 ? (size_t)count : 0, gets ? (size_t)count : 0};
}

static amounts amounts_of_reduce_scatter_block(count_t count, ompi_communicator_t *comm)
{
    return (amounts){(size_t)count * (size_t)ompi_comm_size(comm), (size_t)count};
}

static amounts amounts_of_reduce_scatter(opal_common_efa_counts counts, ompi_communicator_t *comm)
{
    size_t total = 0;
    for (int rank = 0; rank < ompi_comm_size(comm); rank++) {
        total += opal_common_efa_count_at(counts, rank);
    }
    return (amounts){total, opal_common_efa_count_at(counts, ompi_comm_rank(comm))};
}

/* ---- The entries ---- */

static opal_common_efa_staged stage(const void *input, void *output, ompi_datatype_t *type,
                                    amounts of)
{
    bool in_place = input == MPI_IN_PLACE;
    return (opal_common_efa_staged){
        opal_common_efa_stand_in_for((opal_common_efa_typed){input, in_place ? 0 : of.input, type}),
        opal_common_efa_stand_in_for(
            (opal_common_efa_typed){output, in_place ? of.input : of.output, type}),
        in_place, of.output};
}

static int follow(const opal_common_efa_staged *call, int status, ompi_request_t **request,
                  ompi_communicator_t *comm)
{
    return opal_common_efa_follow_staged(call, status, request, OMPI_REQUEST_COLL,
                                         (ompi_mpi_object_t){.comm = comm});
}

#define PARAMETERS(count_type, ROOT)                                          \
    const void *input, void *output, count_type count, ompi_datatype_t *type, \
        struct ompi_op_t *op, ROOT(int root) ompi_communicator_t *comm

#define STAGE(name, ROOT) stage(input, output, type, amounts_of_##name(count, ROOT(root) comm))

#define CALL_PREVIOUS(name, ROOT, ...)                                        \
    ((ompi_coll_efa_stager_t *)base)                                          \
        ->previous_##name(call.input.base, call.output.base, count, type, op, \
                          ROOT(root) __VA_ARGS__,                             \
                          ((ompi_coll_efa_stager_t *)base)->previous_##name##_module)

#define DEFINE(name, count_type, ROOT)                                                      \
    static int staged_##name(PARAMETERS(count_type, ROOT), mca_coll_base_module_t *base)    \
    {                                                                                       \
        opal_common_efa_staged call = STAGE(name, ROOT);                                    \
        opal_common_efa_load_operands(&call);                                               \
        return opal_common_efa_finish_staged(&call, CALL_PREVIOUS(name, ROOT, comm));       \
    }                                                                                       \
    static int staged_i##name(PARAMETERS(count_type, ROOT), ompi_request_t **request,       \
                              mca_coll_base_module_t *base)                                 \
    {                                                                                       \
        opal_common_efa_staged call = STAGE(name, ROOT);                                    \
        opal_common_efa_load_operands(&call);                                               \
        int status = CALL_PREVIOUS(i##name, ROOT, comm, request);                           \
        return follow(&call, status, request, comm);                                        \
    }                                                                                       \
    static int staged_##name##_init(PARAMETERS(count_type, ROOT), struct ompi_info_t *info, \
                                    ompi_request_t **request, mca_coll_base_module_t *base) \
    {                                                                                       \
        opal_common_efa_staged call = STAGE(name, ROOT);                                    \
        int status = CALL_PREVIOUS(name##_init, ROOT, comm, info, request);                 \
        return follow(&call, status, request, comm);                                        \
    }
REDUCTIONS(DEFINE)

static int staged_reduce_local(const void *input, void *output, count_t count,
                               ompi_datatype_t *type, struct ompi_op_t *op,
                               mca_coll_base_module_t *base)
{
    const ompi_coll_efa_stager_t *stager = (ompi_coll_efa_stager_t *)base;
    opal_common_efa_staged call =
        stage(input, output, type, (amounts){(size_t)count, (size_t)count});
    call.reads_output = true;
    opal_common_efa_load_operands(&call);
    return opal_common_efa_finish_staged(
        &call, stager->previous_reduce_local(call.input.base, call.output.base, count, type, op,
                                             stager->previous_reduce_local_module));
}

/* ---- The module ---- */

static void construct_stager(ompi_coll_efa_stager_t *module)
{
    memset(&module->super + 1, 0, sizeof *module - sizeof module->super);
}

static void destruct_stager(ompi_coll_efa_stager_t *module)
{
#define RELEASE(name, ...) EACH_FORM(OMPI_COLL_EFA_RELEASE_PREVIOUS, name)
    REDUCTIONS(RELEASE)
    OMPI_COLL_EFA_RELEASE_PREVIOUS(reduce_local)
}

static OBJ_CLASS_INSTANCE(ompi_coll_efa_stager_t, mca_coll_base_module_t, construct_stager,
                          destruct_stager);

/* An intercommunicator has no scans. */
mca_coll_base_module_t *ompi_coll_efa_stage_reductions(ompi_communicator_t *comm)
{
    ompi_coll_efa_stager_t *module = efac_alloc_zeroed(sizeof *module);
    OBJ_CONSTRUCT(module, ompi_coll_efa_stager_t);
#define WRAP(name)                                                 \
    if (comm->c_coll->coll_##name) {                               \
        OMPI_COLL_EFA_KEEP_PREVIOUS(name)                          \
        OMPI_COLL_EFA_INSTALL(name, staged_##name, &module->super) \
    }
#define WRAP_FORMS(name, ...) EACH_FORM(WRAP, name)
    REDUCTIONS(WRAP_FORMS)
    WRAP(reduce_local)
    return &module->super;
}

void ompi_coll_efa_unstage_reductions(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
    const ompi_coll_efa_stager_t *module = (ompi_coll_efa_stager_t *)base;
#define RESTORE_FORMS(name, ...) EACH_FORM(OMPI_COLL_EFA_RESTORE_PREVIOUS, name)
    REDUCTIONS(RESTORE_FORMS)
    OMPI_COLL_EFA_RESTORE_PREVIOUS(reduce_local)
}
