/* SPDX-License-Identifier: BSD-3-Clause */
#include "relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Once the client has closed its end, a child may still hold a copy that nobody reads. */
#define PATIENCE_SECONDS 60

static int ours = -1;
static int theirs = -1;
static ino_t their_inode;

static ino_t inode_of(int fd)
{
    struct stat status;

    return fstatat(fd, "", &status, AT_EMPTY_PATH) == 0 ? status.st_ino : 0;
}

bool relay_is(int fd)
{
    return ours >= 0 && fd == theirs && inode_of(fd) == their_inode;
}

void relay_close(void)
{
    if (ours >= 0) {
        close(ours);
    }
    ours = -1;
}

bool relay_open(int fd)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    int ends[2];

    if (relay_is(theirs) || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        return false;
    }
    relay_close();
    ours = ends[0];
    setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    fcntl(ends[1], F_SETFL, fcntl(fd, F_GETFL));
    theirs = dup3(ends[1], fd, O_CLOEXEC);
    their_inode = inode_of(ends[1]);
    close(ends[1]);
    return theirs == fd;
}

void relay_send(const struct uffd_msg *event)
{
    if (!relay_is(theirs) || send(ours, event, sizeof(*event), MSG_NOSIGNAL) < 0) {
        relay_close();
    }
}

bool relay_has_unread_events(void)
{
    struct pollfd waiting = {.fd = theirs, .events = POLLIN};

    return poll(&waiting, 1, 0) != 0;
}
