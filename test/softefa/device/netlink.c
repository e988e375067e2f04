/* SPDX-License-Identifier: BSD-3-Clause */
#include "netlink.h"

#include <errno.h>
#include <rdma/rdma_netlink.h>
#include <stddef.h>
#include <stdint.h>

struct answer {
    struct nlmsghdr header;
    union {
        struct nlmsgerr refusal;
        struct {
            struct nlattr attribute;
            uint8_t value;
        } setting;
    };
};

bool netlink_is_request(int fd, const struct msghdr *message)
{
    const struct sockaddr_nl *to = message ? message->msg_name : NULL;
    int protocol;
    socklen_t bytes = sizeof(protocol);

    return to && message->msg_namelen == sizeof(*to) && to->nl_family == AF_NETLINK &&
           !to->nl_pid && !to->nl_groups && message->msg_iovlen == 1 &&
           message->msg_iov->iov_len >= sizeof(struct nlmsghdr) &&
           getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &bytes) == 0 &&
           protocol == NETLINK_STAND_IN;
}

/* Refusing the list of devices sends libibverbs to SYSFS_PATH for it. */
static struct answer answer_to(const struct nlmsghdr *request)
{
    struct answer answer = {.header = {.nlmsg_seq = request->nlmsg_seq}};

    if (request->nlmsg_type == RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_SYS_GET)) {
        answer.header.nlmsg_type = request->nlmsg_type;
        answer.header.nlmsg_len = NLMSG_LENGTH(sizeof(answer.setting));
        answer.setting.attribute =
            (struct nlattr){sizeof(struct nlattr) + 1, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK};
        answer.setting.value = 1;
    } else {
        answer.header.nlmsg_type = NLMSG_ERROR;
        answer.header.nlmsg_len = NLMSG_LENGTH(sizeof(answer.refusal));
        answer.refusal = (struct nlmsgerr){-EOPNOTSUPP, *request};
    }
    return answer;
}

ssize_t netlink_answer(int fd, const struct msghdr *message)
{
    struct answer answer = answer_to(message->msg_iov->iov_base);
    struct sockaddr_nl self = {0};
    socklen_t bytes = sizeof(self);

    if (getsockname(fd, (struct sockaddr *)&self, &bytes) != 0) {
        return -1;
    }
    answer.header.nlmsg_pid = self.nl_pid;
    if (sendto(fd, &answer, answer.header.nlmsg_len, 0, (struct sockaddr *)&self, bytes) < 0) {
        return -1;
    }
    return (ssize_t)message->msg_iov->iov_len;
}
