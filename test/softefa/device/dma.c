/* SPDX-License-Identifier: BSD-3-Clause */
#include "dma.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "context.h"

enum {
    BOUNCE_BYTES = 128 * 1024
};

/* The fabric's lock guards it. */
static char bounce[BOUNCE_BYTES];

/*
 * Reads or writes `far`, with `near` in this process. Goes through the kernel even when both are
 * ours, so that a bad address is an error and not a crash. Returns 0 or an errno.
 */
static int cross(long call, struct region far, uint64_t near)
{
    struct iovec local = {(void *)(uintptr_t)near, far.length};
    struct iovec remote = {(void *)(uintptr_t)far.address, far.length};
    pid_t pid = far.owner ? far.owner->pid : context_own_pid();
    long moved = syscall(call, pid, &local, 1L, &remote, 1L, 0L);

    if (moved < 0) {
        return errno;
    }
    return moved == far.length ? 0 : EFAULT;
}

static bool cross_or_blame(long call, struct region far)
{
    int error = cross(call, far, (uintptr_t)bounce);

    if (!error || !far.owner) {
        return !error;
    }
    if (error == ESRCH) {
        far.owner->dead = true;
    } else if (error == EFAULT) {
        context_abort(far.owner,
                      "registered memory at %#" PRIx64 " was unmapped or protected while the "
                      "device used it. Deregister memory before freeing it.",
                      far.address);
    } else {
        context_abort(far.owner,
                      "cannot reach its memory: %s. Allow process_vm_readv and process_vm_writev "
                      "between the ranks (one user; kernel.yama.ptrace_scope at most 1).",
                      strerror(error));
    }
    return false;
}

static bool copy_through_bounce(struct region to, struct region from)
{
    for (uint32_t left = to.length; left; left -= to.length) {
        to.length = from.length = MIN(left, BOUNCE_BYTES);
        if (!cross_or_blame(SYS_process_vm_readv, from) ||
            !cross_or_blame(SYS_process_vm_writev, to)) {
            return false;
        }
        to.address += to.length;
        from.address += to.length;
    }
    return true;
}

static bool is_ours(struct region region)
{
    return !region.owner || region.owner->pid == context_own_pid();
}

static bool copy(struct region to, struct region from)
{
    if (is_ours(from) && cross(SYS_process_vm_writev, to, from.address) == 0) {
        return true;
    }
    if (is_ours(to) && cross(SYS_process_vm_readv, from, to.address) == 0) {
        return true;
    }
    /* Also the way to learn which side made a direct copy fail. */
    return copy_through_bounce(to, from);
}

bool dma_copy(const struct region *to, const struct region *from, uint32_t bytes)
{
    uint32_t written = 0;
    uint32_t read = 0;

    while (bytes) {
        if (written == to->length) {
            to++;
            written = 0;
        } else if (read == from->length) {
            from++;
            read = 0;
        } else {
            uint32_t length = MIN(bytes, MIN(to->length - written, from->length - read));
            if (!copy((struct region){to->owner, to->address + written, length},
                      (struct region){from->owner, from->address + read, length})) {
                return false;
            }
            written += length;
            read += length;
            bytes -= length;
        }
    }
    return true;
}

bool dma_peek(struct region from, void *to)
{
    return cross(SYS_process_vm_readv, from, (uintptr_t)to) == 0;
}
