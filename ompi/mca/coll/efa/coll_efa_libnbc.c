/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps MPI_Ireduce of a derived datatype off coll/libnbc's faulty algorithms: see workarounds.h.
 */
#include "ompi/mca/coll/efa/coll_efa.h"

#include "opal/mca/base/mca_base_var.h"

#include <pthread.h>

#define BINOMIAL_TREE 2

/* libnbc's parameter is global, and is read while a call makes its request, which never blocks. */
static pthread_mutex_t algorithm_lock = PTHREAD_MUTEX_INITIALIZER;
static int *algorithm;
static int users_algorithm;

void ompi_coll_efa_find_libnbc(void)
{
    algorithm = NULL;
    mca_base_var_get_value(mca_base_var_find("ompi", "coll", "libnbc", "ireduce_algorithm"),
                           &algorithm, NULL, NULL);
    algorithm = algorithm ? algorithm : &users_algorithm;
}

static void choose_algorithm(const ompi_datatype_t *type)
{
    pthread_mutex_lock(&algorithm_lock);
    users_algorithm = *algorithm;
    *algorithm = ompi_datatype_is_predefined(type) ? users_algorithm : BINOMIAL_TREE;
}

static int restore_algorithm(int status)
{
    *algorithm = users_algorithm;
    pthread_mutex_unlock(&algorithm_lock);
    return status;
}

int ompi_coll_efa_ireduce(const void *input, void *output, opal_common_efa_count count,
                          ompi_datatype_t *type, struct ompi_op_t *op, int root,
                          ompi_communicator_t *comm, ompi_request_t **request,
                          mca_coll_base_module_t *base)
{
    const ompi_coll_efa_module_t *module = (ompi_coll_efa_module_t *)base;
    choose_algorithm(type);
    return restore_algorithm(module->previous_ireduce(input, output, count, type, op, root, comm,
                                                      request, module->previous_ireduce_module));
}

int ompi_coll_efa_reduce_init(const void *input, void *output, opal_common_efa_count count,
                              ompi_datatype_t *type, struct ompi_op_t *op, int root,
                              ompi_communicator_t *comm, struct ompi_info_t *info,
                              ompi_request_t **request, mca_coll_base_module_t *base)
{
    const ompi_coll_efa_module_t *module = (ompi_coll_efa_module_t *)base;
    choose_algorithm(type);
    return restore_algorithm(module->previous_reduce_init(input, output, count, type, op, root,
                                                          comm, info, request,
                                                          module->previous_reduce_init_module));
}
