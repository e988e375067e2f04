/* How the two ends of a pair wait for each other: through MPI, or through files. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "test/mpi/harness.h"

enum {
    SIGNAL_TAG = 32000,
    UNUSED_TAG = 32001,
    PATIENCE_SECONDS = 30,
    NAP_MICROSECONDS = 1000
};

static const char *directory;
static int case_number;

void signal_send(const struct test *test)
{
    if (test->peer != test->rank) {
        MPI_Send(NULL, 0, MPI_BYTE, test->peer, SIGNAL_TAG, MPI_COMM_WORLD);
    }
}

void signal_wait(const struct test *test)
{
    if (test->peer != test->rank) {
        MPI_Recv(NULL, 0, MPI_BYTE, test->peer, SIGNAL_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

void progress_rounds(int rounds)
{
    for (int round = 0; round < rounds; round++) {
        int found;
        MPI_Iprobe(MPI_ANY_SOURCE, UNUSED_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
    }
}

void marker_set_directory(const char *path)
{
    directory = path;
}

void marker_next_case(void)
{
    case_number++;
}

static const char *marker_path(int poster, const char *name)
{
    static char path[PATH_MAX];
    CHECK_THAT(directory != NULL, "this case meets through files. Fix: pass --scratch DIR.");
    snprintf(path, sizeof(path), "%s/%d.%d.%s", directory, case_number, poster, name);
    return path;
}

void marker_post(const struct test *test, const char *name)
{
    const char *path = marker_path(test->rank, name);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    CHECK_THAT(file >= 0, "cannot create %s: %s. Fix: give --scratch an empty directory.", path,
               strerror(errno));
    close(file);
}

bool marker_posted(const struct test *test, const char *name)
{
    return access(marker_path(test->peer, name), F_OK) == 0;
}

/* The limit only turns a hang into a message; no result depends on it. */
static void marker_wait(const struct test *test, const char *name, int rounds_per_nap)
{
    for (int naps = 0; !marker_posted(test, name); naps++) {
        CHECK_THAT(naps < PATIENCE_SECONDS * (1000000 / NAP_MICROSECONDS),
                   "rank %d never reached '%s'", test->peer, name);
        progress_rounds(rounds_per_nap);
        usleep(NAP_MICROSECONDS);
    }
}

void marker_wait_asleep(const struct test *test, const char *name)
{
    marker_wait(test, name, 0);
}

void marker_wait_progressing(const struct test *test, const char *name)
{
    marker_wait(test, name, 10);
}
