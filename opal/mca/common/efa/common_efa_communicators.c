/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tracks the live communicators by wrapping the PML's add_comm and del_comm. Open MPI's own table
 * is freed before the endpoint closes and has no lock against our thread, and Open MPI never says
 * when another job is no longer needed.
 */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#include "ompi/mca/pml/pml.h"

#include <pthread.h>

/* Another job, and how many places its ranks hold in our communicators. */
typedef struct other_job {
    efac_list link;
    opal_jobid_t id;
    ptrdiff_t places;
} other_job;

static mca_pml_base_module_t pml;

/* The order of locks is: jobs_lock, the endpoint's, table_lock. */
static pthread_mutex_t jobs_lock = PTHREAD_MUTEX_INITIALIZER;
static efac_list jobs = {&jobs, &jobs};
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static ompi_communicator_t **by_context;
static size_t capacity;
static uint64_t table_changes;

static void set_needed(opal_jobid_t job, bool needed)
{
    uint64_t first = opal_common_efa_name_of((opal_process_name_t){.jobid = job});
    if (opal_common_efa_endpoint) {
        efac_av_set_needed(opal_common_efa_endpoint, first, first | UINT32_MAX, needed);
    }
}

static other_job *find_or_add_job(opal_jobid_t id)
{
    EFAC_LIST_FOREACH (link, &jobs) {
        if (EFAC_CONTAINER(link, other_job, link)->id == id) {
            return EFAC_CONTAINER(link, other_job, link);
        }
    }
    other_job *job = efac_alloc_zeroed(sizeof *job);
    job->id = id;
    efac_list_append(&jobs, &job->link);
    set_needed(id, true);
    return job;
}

static void count_place(opal_jobid_t id, int change)
{
    pthread_mutex_lock(&jobs_lock);
    other_job *job = find_or_add_job(id);
    job->places += change;
    if (job->places == 0) {
        efac_list_remove(&job->link);
        free(job);
        set_needed(id, false);
    }
    pthread_mutex_unlock(&jobs_lock);
}

static void count_places_in(ompi_group_t *group, int change)
{
    for (int rank = 0; rank < ompi_group_size(group); rank++) {
        opal_jobid_t id = opal_common_efa_member(group, rank).jobid;
        if (id != OPAL_PROC_MY_NAME.jobid) {
            count_place(id, change);
        }
    }
}

static void count_places(ompi_communicator_t *comm, int change)
{
    if (comm != MPI_COMM_WORLD) {
        count_places_in(comm->c_local_group, change);
    }
    if (OMPI_COMM_IS_INTER(comm)) {
        count_places_in(comm->c_remote_group, change);
    }
}

/* Returns the communicator that had the context before, or NULL. */
static ompi_communicator_t *put_in_table(uint32_t context, ompi_communicator_t *comm)
{
    pthread_mutex_lock(&table_lock);
    if (context >= capacity) {
        by_context = efac_grow(by_context, sizeof(void *), &capacity, (size_t)context + 1);
    }
    ompi_communicator_t *before = by_context[context];
    by_context[context] = comm;
    table_changes++;
    pthread_mutex_unlock(&table_lock);
    return before;
}

static void untrack(ompi_communicator_t *comm)
{
    if (put_in_table(opal_common_efa_context_of(comm), NULL)) {
        count_places(comm, -1);
    }
}

static int add_comm(ompi_communicator_t *comm)
{
    put_in_table(opal_common_efa_context_of(comm), comm);
    count_places(comm, 1);
    int status = pml.pml_add_comm(comm);
    if (status != OMPI_SUCCESS) {
        untrack(comm);
    }
    return status;
}

static int del_comm(ompi_communicator_t *comm)
{
    int status = pml.pml_del_comm(comm);
    untrack(comm);
    return status;
}

void opal_common_efa_track_communicators(void)
{
    pml = mca_pml;
    mca_pml.pml_add_comm = add_comm;
    mca_pml.pml_del_comm = del_comm;
}

void opal_common_efa_forget_communicators(void)
{
    EFAC_LIST_FOREACH_SAFE (link, &jobs) {
        free(EFAC_CONTAINER(link, other_job, link));
    }
    efac_list_init(&jobs);
    free(by_context);
    by_context = NULL;
    capacity = 0;
}

void opal_common_efa_lock_communicators(void)
{
    pthread_mutex_lock(&table_lock);
}

void opal_common_efa_unlock_communicators(void)
{
    pthread_mutex_unlock(&table_lock);
}

const ompi_communicator_t *opal_common_efa_communicator(uint32_t context)
{
    return context < capacity ? by_context[context] : NULL;
}

uint64_t opal_common_efa_communicator_changes(void)
{
    return table_changes;
}

uint64_t opal_common_efa_name_of_source(uint32_t context, int32_t rank)
{
    pthread_mutex_lock(&table_lock);
    const ompi_communicator_t *comm = opal_common_efa_communicator(context);
    uint64_t name =
        comm ? opal_common_efa_name_of(opal_common_efa_member(comm->c_remote_group, rank))
             : EFAC_NO_NAME;
    pthread_mutex_unlock(&table_lock);
    return name;
}

bool opal_common_efa_any_errors_return(void)
{
    bool any = false;
    pthread_mutex_lock(&table_lock);
    for (size_t context = 0; context < capacity && !any; context++) {
        any = by_context[context] && !opal_common_efa_ends_job(by_context[context]->error_handler);
    }
    pthread_mutex_unlock(&table_lock);
    return any;
}
