#include "tools/ompi_info.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns the read end of the program's standard output, or -1. */
static int spawn_with_pipe(char *const argv[], pid_t *pid)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return -1;
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    int error = posix_spawn(pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error != 0) {
        close(ends[0]);
        return -1;
    }
    return ends[0];
}

/* ompi_info quotes a value that holds its field separator. */
static char *copy_value(const char *text)
{
    size_t length = strcspn(text, "\n");
    if (length >= 2 && text[0] == '"' && text[length - 1] == '"') {
        return strndup(text + 1, length - 2);
    }
    return strndup(text, length);
}

/* Reads to the end, so that the writer never meets a closed pipe. */
static char *find_value(FILE *stream, const char *key)
{
    char *value = NULL;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stream) >= 0) {
        if (value == NULL && strncmp(line, key, strlen(key)) == 0) {
            value = copy_value(line + strlen(key));
        }
    }
    free(line);
    return value;
}

char *ompi_info_base_parameter(const char *name)
{
    char *const argv[] = {OMPI_INFO, "--param", "mca", "base", "--level", "9", "--parsable", NULL};
    pid_t pid;
    int output = spawn_with_pipe(argv, &pid);
    if (output < 0) {
        return NULL;
    }
    char key[128];
    snprintf(key, sizeof(key), "mca:mca:base:param:%s:value:", name);
    char *value = NULL;
    FILE *stream = fdopen(output, "r");
    if (stream != NULL) {
        value = find_value(stream, key);
        fclose(stream);
    } else {
        close(output);
    }
    waitpid(pid, NULL, 0);
    return value;
}
