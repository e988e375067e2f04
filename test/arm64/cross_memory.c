/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Preloaded under qemu-user, which has no process_vm_readv or process_vm_writev. The unit tests
 * keep every endpoint in one process, so copies within it are enough.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Through a file, so that a bad address is EFAULT, as in the real calls, and not a crash. */
static ssize_t copy(pid_t pid, const struct iovec *to, const struct iovec *from)
{
    if (pid != getpid()) {
        errno = ESRCH;
        return -1;
    }
    int file = memfd_create("cross-memory", MFD_CLOEXEC);
    ssize_t size = pwrite(file, from->iov_base, from->iov_len, 0);
    if (size > 0) {
        size = pread(file, to->iov_base, to->iov_len, 0);
    }
    int cause = errno;
    close(file);
    errno = cause;
    return size;
}

/* Callers name one span on each side. */
ssize_t process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                         const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    (void)liovcnt, (void)riovcnt, (void)flags;
    return copy(pid, lvec, rvec);
}

ssize_t process_vm_writev(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                          const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    (void)liovcnt, (void)riovcnt, (void)flags;
    return copy(pid, rvec, lvec);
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
    if (sysno == SYS_process_vm_readv) {
        return copy((pid_t)(long)words[0], words[1], words[3]);
    }
    if (sysno == SYS_process_vm_writev) {
        return copy((pid_t)(long)words[0], words[3], words[1]);
    }
    if (sysno == SYS_madvise) {
        /* qemu says yes to any advice. Refused, the device finds out by msync what is mapped. */
        errno = EINVAL;
        return -1;
    }
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    return real(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
}
