#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "test/mpi/harness.h"

static const char *current_case = "start-up";
static char current_step[256];

void check_set_case(const char *name)
{
    current_case = name;
    current_step[0] = '\0';
}

void check_set_step(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_step, sizeof(current_step), format, arguments);
    va_end(arguments);
}

void fail_at(const char *file, int line, const char *format, ...)
{
    char what[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof(what), format, arguments);
    va_end(arguments);

    int rank = -1;
    int has_world; /* a program of sessions has none */
    MPI_Initialized(&has_world);
    if (has_world) {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    }
    fprintf(stderr, "FAILED: %s [%s] on rank %d: %s:%d: %s\n", current_case, current_step, rank,
            file, line, what);
    if (has_world) {
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    abort();
}

void check_equal_at(const char *file, int line, const char *what, long long actual,
                    long long expected)
{
    if (actual != expected) {
        fail_at(file, line, "%s is %lld, expected %lld", what, actual, expected);
    }
}

void check_status(const MPI_Status *status, int source, int tag, size_t bytes)
{
    int count;
    int cancelled;
    MPI_Get_count(status, MPI_BYTE, &count);
    MPI_Test_cancelled(status, &cancelled);
    CHECK_EQUAL(status->MPI_SOURCE, source);
    CHECK_EQUAL(status->MPI_TAG, tag);
    CHECK_EQUAL(count, bytes);
    CHECK(!cancelled);
}
