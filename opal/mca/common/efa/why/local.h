/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the ranks of a node and the ompi-efa command share. Each rank listens on an abstract Unix
 * socket, which is no file and no network port. A connection carries one request. The command gets
 * one byte at once, and then the report. Uses nothing of Open MPI's.
 */
#ifndef OPAL_COMMON_EFA_WHY_LOCAL_H
#define OPAL_COMMON_EFA_WHY_LOCAL_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

/* A socket's name goes on with "JOB/RANK/INCARNATION". */
#define WHY_SOCKET_PREFIX "ompi-efa/"
#define WHY_SOCKET_NAME_SIZE 64

/* The command's whole request is one of these bytes. */
#define WHY_ASK_FOR_TEXT 't'
#define WHY_ASK_FOR_JSON 'j'

typedef enum why_process_state {
    WHY_PROCESS_LIVE,
    WHY_PROCESS_STOPPED,
    WHY_PROCESS_ENDED,
} why_process_state;

/* Both return a socket that does not block, or -1. */
int why_listen(const char *name);
int why_connect(const char *name, struct ucred *listener);
/* Returns false if the other end belongs to another user. */
bool why_is_own(int connection, struct ucred *other);
/* Makes the connection's reads and writes block, each for at most this long. */
void why_set_timeout(int connection, unsigned milliseconds);

/* `parent` may be NULL. */
why_process_state why_state_of_process(pid_t pid, pid_t *parent);

#endif
