/* After MPI_Finalize, frees a buffer that was sent, while a child holds every descriptor. */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/mpi/message.h"
#include "test/raw_syscall.h"

static bool has_thread(const char *wanted)
{
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks != NULL);
    bool found = false;
    for (const struct dirent *task; !found && (task = readdir(tasks));) {
        char text[300];
        snprintf(text, sizeof text, "/proc/self/task/%s/comm", task->d_name);
        FILE *name = fopen(text, "r");
        if (name) {
            found = fgets(text, sizeof text, name) && strcmp(text, wanted) == 0;
            fclose(name);
        }
    }
    closedir(tasks);
    return found;
}

/* Past libc, so that no fork handler runs. */
static pid_t start_idle_child(void)
{
    long child = raw_syscall(SYS_clone, (void *)SIGCHLD, 0, 0, 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (;;) {
            pause();
        }
    }
    CHECK(child > 0);
    return (pid_t)child;
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    struct message message = message_create(MIB);
    if (rank == 0) {
        MPI_Send(MESSAGE_ARGS(message), 1, 1, MPI_COMM_WORLD);
    } else {
        MPI_Recv(MESSAGE_ARGS(message), 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    CHECK(has_thread("efa-pages\n"));
    pid_t child = start_idle_child();
    MPI_Finalize();
    message_destroy(&message);
    CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    while (has_thread("efa-pages\n")) { /* it stays listed for a moment after it is joined */
    }
    return EXIT_SUCCESS;
}
