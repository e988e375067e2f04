/* SPDX-License-Identifier: BSD-3-Clause */
/* Wraps every read and write of the io components, so that they see only host memory. */
#include "opal/mca/common/efa/common_efa_internal.h"
#include "opal/mca/common/efa/common_efa_staged.h"

#include "ompi/file/file.h"
#include "ompi/mca/io/base/base.h"

#include <pthread.h>

typedef opal_common_efa_count count_t;
typedef opal_common_efa_io_module io_module;

/* ---- The components, which are ompio and ROMIO ---- */

#define COMPONENTS_MAX 2

typedef const io_module *query_function(ompi_file_t *file, struct mca_io_base_file_t **data,
                                        int *priority);
static query_function query_first, query_second;

static struct wrapped_component {
    query_function *query;
    const io_module *calls;
    io_module wrappers;
} components[COMPONENTS_MAX];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static const io_module *calls_of(const ompi_file_t *file)
{
    const opal_common_efa_io_component *component = (const void *)&file->f_io_selected_component;
    return components[component->io_file_query == query_second].calls;
}

/* ---- What is kept for a file ---- */

typedef struct file_state {
    efac_list link;
    const ompi_file_t *file;
    bool converts;                /* its view's representation is not "native" */
    opal_common_efa_staged split; /* the split collective that is under way */
} file_state;

static efac_list files = {&files, &files};

static file_state *state_of(const ompi_file_t *file)
{
    file_state *state = NULL;
    pthread_mutex_lock(&lock);
    for (efac_list *link = files.next; link != &files && !state; link = link->next) {
        file_state *candidate = EFAC_CONTAINER(link, file_state, link);
        state = candidate->file == file ? candidate : NULL;
    }
    if (!state) {
        state = efac_alloc_zeroed(sizeof *state);
        state->file = file;
        efac_list_append(&files, &state->link);
    }
    pthread_mutex_unlock(&lock);
    return state;
}

static int staged_set_view(ompi_file_t *file, MPI_Offset start, ompi_datatype_t *element,
                           ompi_datatype_t *layout, const char *representation, opal_info_t *info)
{
    int status =
        calls_of(file)->io_module_file_set_view(file, start, element, layout, representation, info);
    if (status == MPI_SUCCESS) {
        state_of(file)->converts = strcasecmp(representation, "native") != 0;
    }
    return status;
}

static int staged_close(ompi_file_t *file)
{
    file_state *state = state_of(file);
    pthread_mutex_lock(&lock);
    efac_list_remove(&state->link);
    pthread_mutex_unlock(&lock);
    free(state);
    return calls_of(file)->io_module_file_close(file);
}

/* ---- Reads and writes ---- */

/* A read's buffer is loaded too: what lies past the end of the file must stay as it is. */
static opal_common_efa_staged stage(const ompi_file_t *file, opal_common_efa_typed data, bool reads)
{
    bool may_be_bytes = opal_common_efa_lies_on_gpu(data) && !state_of(file)->converts;
    opal_common_efa_staged call = {.output = opal_common_efa_dense_stand_in_for(data, may_be_bytes),
                                   .reads_output = true,
                                   .result_count = reads ? data.count : 0};
    opal_common_efa_load_operands(&call);
    return call;
}

/* A second one is an error, which the component reports. */
static int keep_split(const ompi_file_t *file, const opal_common_efa_staged *call, int status)
{
    if (status != MPI_SUCCESS) {
        return opal_common_efa_finish_staged(call, status);
    }
    state_of(file)->split = *call;
    return status;
}

static opal_common_efa_staged take_split(const ompi_file_t *file)
{
    file_state *state = state_of(file);
    opal_common_efa_staged call = state->split;
    state->split = (opal_common_efa_staged){0};
    return call;
}

#define AT(...) __VA_ARGS__,
#define HERE(...)
#define BUFFER_read void *
#define BUFFER_write const void *
#define READS_read true
#define READS_write false

/* Each access is a verb, the rest of its name, and whether it has an offset. */
#define NONBLOCKING(X, verb) \
    X(verb, , HERE) X(verb, _all, HERE) X(verb, _at, AT) X(verb, _at_all, AT) X(verb, _shared, HERE)
#define BLOCKING(X, verb) NONBLOCKING(X, verb) X(verb, _ordered, HERE)
#define SPLIT(X, verb) X(verb, _all, HERE) X(verb, _at_all, AT) X(verb, _ordered, HERE)
#define BOTH_WAYS(KIND, X) KIND(X, read) KIND(X, write)

#define PARAMETERS(verb, PLACE)                                                    \
    ompi_file_t *file, PLACE(MPI_Offset offset) BUFFER_##verb base, count_t count, \
        ompi_datatype_t *type
#define STAGE(verb) stage(file, (opal_common_efa_typed){base, (size_t)count, type}, READS_##verb)
#define ARGUMENTS(PLACE) file, PLACE(offset) OPAL_COMMON_EFA_STANDING_IN(call.output)

#define DEFINE_BLOCKING(verb, rest, PLACE)                                                 \
    static int staged_##verb##rest(PARAMETERS(verb, PLACE), MPI_Status *status)            \
    {                                                                                      \
        opal_common_efa_staged call = STAGE(verb);                                         \
        return opal_common_efa_finish_staged(                                              \
            &call, calls_of(file)->io_module_file_##verb##rest(ARGUMENTS(PLACE), status)); \
    }
BOTH_WAYS(BLOCKING, DEFINE_BLOCKING)

#define DEFINE_NONBLOCKING(verb, rest, PLACE)                                                 \
    static int staged_i##verb##rest(PARAMETERS(verb, PLACE), ompi_request_t **request)        \
    {                                                                                         \
        opal_common_efa_staged call = STAGE(verb);                                            \
        int status = calls_of(file)->io_module_file_i##verb##rest(ARGUMENTS(PLACE), request); \
        return opal_common_efa_follow_staged(&call, status, request, OMPI_REQUEST_IO,         \
                                             (ompi_mpi_object_t){.file = file});              \
    }
BOTH_WAYS(NONBLOCKING, DEFINE_NONBLOCKING)

#define DEFINE_SPLIT(verb, rest, PLACE)                                                           \
    static int staged_##verb##rest##_begin(PARAMETERS(verb, PLACE))                               \
    {                                                                                             \
        opal_common_efa_staged call = STAGE(verb);                                                \
        return keep_split(file, &call,                                                            \
                          calls_of(file)->io_module_file_##verb##rest##_begin(ARGUMENTS(PLACE))); \
    }                                                                                             \
    static int staged_##verb##rest##_end(ompi_file_t *file, BUFFER_##verb base,                   \
                                         MPI_Status *status)                                      \
    {                                                                                             \
        opal_common_efa_staged call = take_split(file);                                           \
        base = call.output.room ? call.output.base : base;                                        \
        return opal_common_efa_finish_staged(                                                     \
            &call, calls_of(file)->io_module_file_##verb##rest##_end(file, base, status));        \
    }
BOTH_WAYS(SPLIT, DEFINE_SPLIT)

/* ---- Installing them ---- */

static io_module wrappers_for(const io_module *calls)
{
    io_module module = *calls;
#define WRAP(name) \
    module.io_module_file_##name = calls->io_module_file_##name ? staged_##name : NULL;
#define WRAP_BLOCKING(verb, rest, ...) WRAP(verb##rest)
#define WRAP_NONBLOCKING(verb, rest, ...) WRAP(i##verb##rest)
#define WRAP_SPLIT(verb, rest, ...) WRAP(verb##rest##_begin) WRAP(verb##rest##_end)
    BOTH_WAYS(BLOCKING, WRAP_BLOCKING)
    BOTH_WAYS(NONBLOCKING, WRAP_NONBLOCKING)
    BOTH_WAYS(SPLIT, WRAP_SPLIT)
    WRAP(set_view)
    WRAP(close)
    return module;
}

/* A component answers with the same module for every file. */
static const io_module *wrap(struct wrapped_component *component, const io_module *calls)
{
    pthread_mutex_lock(&lock);
    if (calls && !component->calls) {
        component->calls = calls;
        component->wrappers = wrappers_for(calls);
    }
    pthread_mutex_unlock(&lock);
    return calls ? &component->wrappers : NULL;
}

static const io_module *query_first(ompi_file_t *file, struct mca_io_base_file_t **data,
                                    int *priority)
{
    return wrap(&components[0], components[0].query(file, data, priority));
}

static const io_module *query_second(ompi_file_t *file, struct mca_io_base_file_t **data,
                                     int *priority)
{
    return wrap(&components[1], components[1].query(file, data, priority));
}

/* Open MPI would open the framework with the first file, and closes it either way. */
void opal_common_efa_mend_gpu_files(void)
{
    if (!opal_common_efa_has_gpu || mca_base_framework_open(&ompi_io_base_framework, 0)) {
        return;
    }
    size_t index = 0;
    mca_base_component_list_item_t *item;
    OPAL_LIST_FOREACH (item, &ompi_io_base_framework.framework_components,
                       mca_base_component_list_item_t) {
        opal_common_efa_io_component *component = (void *)item->cli_component;
        /* One that is part of libmpi is still wrapped from an earlier session. */
        if (component->io_file_query == query_first || component->io_file_query == query_second) {
            component->io_file_query = components[component->io_file_query == query_second].query;
        }
        if (index < COMPONENTS_MAX) {
            components[index] = (struct wrapped_component){.query = component->io_file_query};
            component->io_file_query = index++ == 0 ? query_first : query_second;
        }
    }
}
