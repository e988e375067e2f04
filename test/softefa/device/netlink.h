/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * RDMA netlink, far enough to say that fork is safe. The client gets a socket of the family that
 * is kept for user programs, and the answer to each request is sent to it from itself.
 */
#ifndef SOFTEFA_NETLINK_H
#define SOFTEFA_NETLINK_H

#include <linux/netlink.h>
#include <stdbool.h>
#include <sys/socket.h>

enum {
    NETLINK_STAND_IN = NETLINK_USERSOCK
};

/* Whether the message is for the kernel, on a socket that stands in for RDMA netlink. */
bool netlink_is_request(int fd, const struct msghdr *message);

/* Returns what sendmsg() would. */
ssize_t netlink_answer(int fd, const struct msghdr *message);

#endif
