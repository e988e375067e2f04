/* Reads the MTL's counters as any MPI tool would. */
#include <stdio.h>

#include "test/mpi/harness.h"

static MPI_T_pvar_session session;
static bool opened;

void counters_open(void)
{
    int provided;
    CHECK_EQUAL(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_pvar_session_create(&session), MPI_SUCCESS);
    opened = true;
}

void counters_close(void)
{
    if (opened) {
        MPI_T_pvar_session_free(&session);
        MPI_T_finalize();
        opened = false;
    }
}

bool counters_are_open(void)
{
    return opened;
}

/* A handle counts from its allocation, so each is kept for the whole run. */
static MPI_T_pvar_handle handle_of(const char *name)
{
    static MPI_T_pvar_handle handles[1024];
    char variable[64];
    snprintf(variable, sizeof(variable), "mtl_efa_%s", name);
    int index;
    CHECK_THAT(MPI_T_pvar_get_index(variable, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS,
               "there is no counter %s: Open MPI is not using the efa MTL", variable);
    CHECK_THAT((size_t)index < COUNT_OF(handles), "%s has index %d", variable, index);
    if (!handles[index]) {
        int count = 0;
        CHECK_THAT(MPI_T_pvar_handle_alloc(session, index, NULL, &handles[index], &count) ==
                       MPI_SUCCESS,
                   "cannot read %s: Open MPI is not using the efa MTL", variable);
        CHECK_EQUAL(count, 1);
    }
    return handles[index];
}

uint64_t counter(const char *name)
{
    unsigned long long value = 0;
    if (opened) {
        CHECK_EQUAL(MPI_T_pvar_read(session, handle_of(name), &value), MPI_SUCCESS);
    }
    return value;
}

uint64_t link_counter(const char *link, const char *direction)
{
    char name[32];
    snprintf(name, sizeof(name), "%s_%s", link, direction);
    return counter(name);
}
