/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernel's side of uverbs: decodes an ioctl on a device file and runs the command in it. */
#ifndef SOFTEFA_COMMAND_H
#define SOFTEFA_COMMAND_H

#include <rdma/rdma_user_ioctl_cmds.h>

#include "fabric.h"

struct span {
    void *data;
    size_t bytes;
};

/* A command has a part common to all RDMA devices and a part that is the EFA driver's. */
struct command {
    struct context *context;
    struct nic *nic;
    struct span request, reply;
    struct span driver_request, driver_reply;
};

/* Structures grow between releases: both copy what fits and zero the rest of the destination. */
void span_read(struct span from, void *to, size_t bytes);
void span_write(struct span to, const void *from, size_t bytes);

#define SPAN_READ(span, object) span_read(span, &(object), sizeof(object))
#define SPAN_WRITE(span, object) span_write(span, &(object), sizeof(object))

/* Takes the lock. Returns 0 or an errno, as does the handler of every command. */
EXPORTED int softefa_command_run(struct context *context, struct ib_uverbs_ioctl_hdr *header);

#endif
