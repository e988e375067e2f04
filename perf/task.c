#include "perf/task.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    TEXT_BYTES = 4096,
    TIMEOUT_FIELD = 4 /* in the syscall file: the call's number, then its arguments */
};

/* The text is empty if the thread has ended. It lasts until the next call. */
static char *read_file(int task, const char *name)
{
    static char text[TEXT_BYTES];
    snprintf(text, sizeof text, "/proc/self/task/%d/%s", task, name);
    FILE *file = fopen(text, "r");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    if (file) {
        fclose(file);
    }
    return text;
}

int task_find_helper(void)
{
    int found = 0;
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks) {
        return 0;
    }
    for (const struct dirent *entry; (entry = readdir(tasks));) {
        int task = (int)strtol(entry->d_name, NULL, 10);
        if (task > 0 && strcmp(read_file(task, "comm"), "efa-progress\n") == 0) {
            found = found ? -1 : task;
        }
    }
    closedir(tasks);
    return found;
}

uint64_t task_status(int task, const char *name, int base)
{
    char label[64];
    snprintf(label, sizeof label, "\n%s:", name);
    const char *line = strstr(read_file(task, "status"), label);
    if (!line) {
        fprintf(stderr, "thread %d has no %s. Fix: mount /proc.\n", task, name);
        exit(EXIT_FAILURE);
    }
    return strtoull(line + strlen(label), NULL, base);
}

uint64_t task_sleeps(int task)
{
    return task_status(task, "voluntary_ctxt_switches", 10);
}

uint64_t task_run_ns(int task)
{
    return strtoull(read_file(task, "schedstat"), NULL, 10);
}

bool task_sleeps_for_good(int task)
{
    char *next = read_file(task, "syscall");
    unsigned long long fields[TIMEOUT_FIELD + 1];
    for (unsigned i = 0; i <= TIMEOUT_FIELD; i++) {
        fields[i] = strtoull(next, &next, 0);
    }
    return fields[0] == SYS_futex && fields[TIMEOUT_FIELD] == 0;
}
