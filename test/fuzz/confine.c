/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The linker sends the core's calls here (--wrap), so that a fuzzed address or segment id reaches
 * nothing but this input's own buffers and inboxes. No cross-memory system call is ever made.
 */
#include "test/fuzz/world.h"

#include <errno.h>
#include <sys/shm.h>
#include <sys/uio.h>
#include <unistd.h>

typedef ssize_t copy_call(pid_t pid, const struct iovec *local, unsigned long local_count,
                          const struct iovec *remote, unsigned long remote_count,
                          unsigned long flags);

copy_call confined_read __asm__("__wrap_process_vm_readv");
copy_call confined_write __asm__("__wrap_process_vm_writev");
int confined_shmget(key_t key, size_t size, int flags) __asm__("__wrap_shmget");
void *confined_shmat(int id, const void *address, int flags) __asm__("__wrap_shmat");
int real_shmget(key_t key, size_t size, int flags) __asm__("__real_shmget");
void *real_shmat(int id, const void *address, int flags) __asm__("__real_shmat");

/* Made, and not yet attached by its endpoint. */
static int new_segment = EFAC_SHM_NO_SEGMENT;

/* The local range is the core's own choice, so AddressSanitizer is left to judge it. */
static ssize_t copy(pid_t pid, const struct iovec *to, const struct iovec *from,
                    const struct iovec *remote)
{
    FUZZ_REQUIRE(pid == getpid() && to->iov_len == from->iov_len);
    if (!world_owns(remote->iov_base, remote->iov_len)) {
        errno = EFAULT;
        return -1;
    }
    memmove(to->iov_base, from->iov_base, to->iov_len);
    return (ssize_t)to->iov_len;
}

ssize_t confined_read(pid_t pid, const struct iovec *local, unsigned long local_count,
                      const struct iovec *remote, unsigned long remote_count, unsigned long flags)
{
    FUZZ_REQUIRE(local_count == 1 && remote_count == 1 && flags == 0);
    return copy(pid, local, remote, remote);
}

ssize_t confined_write(pid_t pid, const struct iovec *local, unsigned long local_count,
                       const struct iovec *remote, unsigned long remote_count, unsigned long flags)
{
    FUZZ_REQUIRE(local_count == 1 && remote_count == 1 && flags == 0);
    return copy(pid, remote, local, remote);
}

int confined_shmget(key_t key, size_t size, int flags)
{
    FUZZ_REQUIRE(key == IPC_PRIVATE);
    new_segment = real_shmget(key, size, flags);
    return new_segment;
}

void *confined_shmat(int id, const void *address, int flags)
{
    bool ours = id >= 0 && (id == new_segment || world_has_segment(id));
    new_segment = EFAC_SHM_NO_SEGMENT;
    if (!ours) {
        errno = EINVAL;
        return (void *)-1;
    }
    return real_shmat(id, address, flags);
}
