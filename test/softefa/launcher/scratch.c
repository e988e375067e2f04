/* SPDX-License-Identifier: BSD-3-Clause */
#include "scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../device/fabric.h"

/* libibverbs keeps paths below SYSFS_PATH in 256 bytes. */
enum {
    MAX_PARENT_BYTES = 160
};

static char directory[PATH_MAX];
static pid_t janitor;
static int lifeline = -1;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    remove(path);
    return 0;
}

static void remove_tree(void)
{
    nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Only the launcher holds the pipe's other end, so even SIGKILL ends this wait. */
static void run_janitor(int pipe_end)
{
    sigset_t all;
    char byte;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    while (read(pipe_end, &byte, 1) > 0) {
    }
    remove_tree();
    _exit(EXIT_SUCCESS);
}

static bool start_janitor(void)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0) {
        return false;
    }
    janitor = fork();
    if (janitor == 0) {
        close(ends[1]);
        run_janitor(ends[0]);
    }
    close(ends[0]);
    lifeline = ends[1];
    return janitor > 0;
}

static bool make_directory(const char *parent)
{
    char absolute[PATH_MAX];

    if (!realpath(parent, absolute)) {
        return false;
    }
    if (strlen(absolute) > MAX_PARENT_BYTES) {
        errno = ENAMETOOLONG;
        return false;
    }
    snprintf(directory, sizeof(directory), "%.*s/softefa.XXXXXX", MAX_PARENT_BYTES, absolute);
    return mkdtemp(directory) != NULL;
}

/* Not in /dev/shm: fake nodes mount their own over it. */
const char *scratch_create(void)
{
    const char *parent = getenv("TMPDIR");

    if (!parent || !parent[0]) {
        parent = "/tmp";
    }
    if (!make_directory(parent)) {
        complain("cannot make a directory in %s: %s. Set TMPDIR to a short, writable path.", parent,
                 strerror(errno));
        return NULL;
    }
    if (!start_janitor()) {
        complain("cannot start a process: %s.", strerror(errno));
        remove_tree();
        return NULL;
    }
    return directory;
}

void scratch_remove(void)
{
    remove_tree();
    close(lifeline);
    waitpid(janitor, NULL, 0);
}
