/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Preloaded under qemu-user, for what that lacks. It has no process_vm_readv or process_vm_writev,
 * but keeps a 64-bit guest's addresses as they are, so /proc reaches another emulated process.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Through a file, since /proc would ignore the protection of pages. */
static ssize_t copy_within(int file, const struct iovec *to, const struct iovec *from)
{
    ssize_t size = pwrite(file, from->iov_base, from->iov_len, 0);
    return size > 0 ? pread(file, to->iov_base, to->iov_len, 0) : size;
}

static ssize_t copy(pid_t pid, const struct iovec *local, const struct iovec *remote, bool writes)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    bool is_own = pid == getpid();
    int file = is_own ? memfd_create("cross-memory", MFD_CLOEXEC) : open(path, O_RDWR | O_CLOEXEC);
    if (file < 0) {
        errno = errno == ENOENT ? ESRCH : errno;
        return -1;
    }
    off_t address = (off_t)remote->iov_base;
    ssize_t size = is_own   ? copy_within(file, writes ? remote : local, writes ? local : remote)
                   : writes ? pwrite(file, local->iov_base, local->iov_len, address)
                            : pread(file, local->iov_base, local->iov_len, address);
    close(file);
    errno = size < 0 ? EFAULT : errno;
    return size;
}

/* Callers name one span on each side. */
ssize_t process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                         const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    (void)liovcnt, (void)riovcnt, (void)flags;
    return copy(pid, lvec, rvec, false);
}

ssize_t process_vm_writev(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                          const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    (void)liovcnt, (void)riovcnt, (void)flags;
    return copy(pid, lvec, rvec, true);
}

/* The software device makes these calls by number. */
long syscall(long sysno, ...)
{
    void *words[6];
    va_list arguments;
    va_start(arguments, sysno);
    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++) {
        words[i] = va_arg(arguments, void *);
    }
    va_end(arguments);
    if (sysno == SYS_process_vm_readv || sysno == SYS_process_vm_writev) {
        return copy((pid_t)(long)words[0], words[1], words[3], sysno == SYS_process_vm_writev);
    }
    long advice = (long)words[2];
    if (sysno == SYS_madvise && (advice == MADV_POPULATE_READ || advice == MADV_POPULATE_WRITE)) {
        /* qemu says yes to any advice. Refused, the device finds out by msync what is mapped. */
        errno = EINVAL;
        return -1;
    }
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return real(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
}

/* qemu has no RDMA netlink, through which the device would say so. */
enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}
