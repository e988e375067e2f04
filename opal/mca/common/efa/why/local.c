/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/local.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

static socklen_t address_of(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t length = strnlen(name, WHY_SOCKET_NAME_SIZE);
    memcpy(address->sun_path + 1, name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int why_listen(const char *name)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    int listener = new_socket();
    if (listener >= 0 &&
        (bind(listener, (struct sockaddr *)&address, length) || listen(listener, SOMAXCONN))) {
        close(listener);
        return -1;
    }
    return listener;
}

int why_connect(const char *name, struct ucred *listener)
{
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    int connection = new_socket();
    if (connection >= 0 && (connect(connection, (struct sockaddr *)&address, length) ||
                            !why_is_own(connection, listener))) {
        close(connection);
        return -1;
    }
    return connection;
}

bool why_is_own(int connection, struct ucred *other)
{
    socklen_t size = sizeof *other;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, other, &size) == 0 &&
           other->uid == geteuid();
}

void why_set_timeout(int connection, unsigned milliseconds)
{
    struct timeval limit = {milliseconds / 1000, (suseconds_t)(milliseconds % 1000) * 1000};
    fcntl(connection, F_SETFL, 0);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

/* The file reads "PID (NAME) STATE PARENT ...", and the name may hold anything. */
why_process_state why_state_of_process(pid_t pid, pid_t *parent)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/%d/stat", (int)pid);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return errno == ENOENT ? WHY_PROCESS_ENDED : WHY_PROCESS_LIVE;
    }
    ssize_t size = read(file, text, sizeof text - 1);
    close(file);
    text[size > 0 ? size : 0] = '\0';
    const char *end = strrchr(text, ')');
    if (!end || strlen(end) < sizeof ") S 1" - 1 || end[2] == 'Z' || end[2] == 'X') {
        return WHY_PROCESS_ENDED;
    }
    if (parent) {
        *parent = (pid_t)strtol(end + 3, NULL, 10);
    }
    return end[2] == 'T' || end[2] == 't' ? WHY_PROCESS_STOPPED : WHY_PROCESS_LIVE;
}
