/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The libc functions that the library replaces. Each is defined under a name of its own and
 * exported under libc's, which keeps clear of the macros and inline wrappers in libc's headers.
 */
/* Fortified headers define some of these functions inline. Distributions turn that on. */
#undef _FORTIFY_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "abi.h"
#include "command.h"
#include "context.h"
#include "doorbell.h"
#include "engine.h"
#include "netlink.h"
#include "pinning.h"

_Static_assert(sizeof(struct stat) == sizeof(struct stat64), "one hook serves both spellings");

#define HOOK(symbol) __asm__(#symbol) EXPORTED
#define ALIAS(symbol, of) \
    extern __typeof__(hook_##of) hook_##symbol HOOK(symbol) __attribute__((alias(#of)))

int hook_open(const char *path, int flags, ...) HOOK(open);
int hook___open_2(const char *path, int flags) HOOK(__open_2);
int hook_stat(const char *path, struct stat *status) HOOK(stat);
int hook_fstat(int fd, struct stat *status) HOOK(fstat);
int hook___xstat(int version, const char *path, struct stat *status) HOOK(__xstat);
int hook___fxstat(int version, int fd, struct stat *status) HOOK(__fxstat);
int hook_access(const char *path, int mode) HOOK(access);
int hook_ioctl(int fd, unsigned long request, ...) HOOK(ioctl);
int hook_close(int fd) HOOK(close);
int hook_socket(int domain, int type, int protocol) HOOK(socket);
ssize_t hook_sendmsg(int fd, const struct msghdr *message, int flags) HOOK(sendmsg);
int hook_sigaction(int number, const struct sigaction *action, struct sigaction *old)
    HOOK(sigaction);
int hook_pthread_spin_unlock(pthread_spinlock_t *lock) HOOK(pthread_spin_unlock);

ALIAS(open64, open);
ALIAS(__open64_2, __open_2);
ALIAS(stat64, stat);
ALIAS(fstat64, fstat);
ALIAS(__xstat64, __xstat);
ALIAS(__fxstat64, __fxstat);

/* Hooks can run before any constructor, so the replaced function is found on first use. */
static void *find_next(void *_Atomic *cache, const char *symbol)
{
    void *function = atomic_load_explicit(cache, memory_order_relaxed);

    if (!function) {
        function = dlsym(RTLD_NEXT, symbol);
        atomic_store_explicit(cache, function, memory_order_relaxed);
    }
    return function;
}

#define NEXT(symbol, cache) ((__typeof__(&hook_##symbol))find_next(cache, #symbol))

static int fail(int error)
{
    errno = error;
    return -1;
}

/* Whether the path is a device file, ours or not: a run must never reach a real NIC. */
static bool is_device_path(const char *path, uint32_t *number)
{
    static const char prefix[] = "/dev/infiniband/uverbs";

    if (!path || strncmp(path, prefix, strlen(prefix)) != 0) {
        return false;
    }
    const char *digits = path + strlen(prefix);
    char *end;
    unsigned long value = strtoul(digits, &end, 10);
    *number = end != digits && !*end && value < HOST_MAX_NICS ? (uint32_t)value : HOST_MAX_NICS;
    return true;
}

static bool device_exists(uint32_t number)
{
    return fabric_attach() && number < fabric->nics_per_host;
}

static int describe_device(uint32_t number, struct stat *status)
{
    *status = (struct stat){
        .st_mode = S_IFCHR | 0666,
        .st_nlink = 1,
        .st_rdev = makedev(ABI_CHAR_MAJOR, ABI_FIRST_CHAR_MINOR + number),
    };
    return 0;
}

static int open_device(uint32_t number)
{
    int error = device_exists(number) ? engine_join() : ENOENT;

    return error ? fail(error) : context_open(number);
}

int hook_open(const char *path, int flags, ...)
{
    uint32_t number;
    mode_t mode = 0;

    if (is_device_path(path, &number)) {
        return open_device(number);
    }
    if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) {
        va_list arguments;
        va_start(arguments, flags);
        mode = va_arg(arguments, mode_t);
        va_end(arguments);
    }
    return openat(AT_FDCWD, path, flags, mode);
}

int hook___open_2(const char *path, int flags)
{
    return hook_open(path, flags, 0);
}

int hook_stat(const char *path, struct stat *status)
{
    uint32_t number;

    if (is_device_path(path, &number)) {
        return device_exists(number) ? describe_device(number, status) : fail(ENOENT);
    }
    return fstatat(AT_FDCWD, path, status, 0);
}

int hook_fstat(int fd, struct stat *status)
{
    const struct context *context = context_of_fd(fd);

    if (context) {
        return describe_device(context_nic_number(context), status);
    }
    return fd < 0 ? fail(EBADF) : fstatat(fd, "", status, AT_EMPTY_PATH);
}

int hook___xstat(int version, const char *path, struct stat *status)
{
    (void)version;
    return hook_stat(path, status);
}

int hook___fxstat(int version, int fd, struct stat *status)
{
    (void)version;
    return hook_fstat(fd, status);
}

int hook_access(const char *path, int mode)
{
    uint32_t number;

    if (is_device_path(path, &number)) {
        return device_exists(number) ? 0 : fail(ENOENT);
    }
    return faccessat(AT_FDCWD, path, mode, 0);
}

static int real_ioctl(int fd, unsigned long request, void *argument)
{
    static void *_Atomic next;

    return NEXT(ioctl, &next)(fd, request, argument);
}

/* A subscription stays, since the device may need it. */
static int shared_userfaultfd_ioctl(int stand_in, uint32_t request, void *argument)
{
    if (request == UFFDIO_UNREGISTER) {
        return 0;
    }
    int result = real_ioctl(stand_in, request, argument);
    int error = errno;

    pinning_await_client();
    return result < 0 ? fail(error) : result;
}

static int userfaultfd_ioctl(int fd, uint32_t request, void *argument)
{
    int stand_in = pinning_stand_in(fd);

    if (stand_in >= 0) {
        return shared_userfaultfd_ioctl(stand_in, request, argument);
    }
    struct uffdio_api wanted = {0};

    if (request == UFFDIO_API && argument) {
        wanted = *(struct uffdio_api *)argument;
    }
    int result = real_ioctl(fd, request, argument);

    if (result == 0) {
        pinning_share(fd, &wanted);
    }
    return result;
}

int hook_ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);

    if (_IOC_TYPE(request) == UFFDIO) {
        return userfaultfd_ioctl(fd, (uint32_t)request, argument);
    }
    struct context *context = (uint32_t)request == RDMA_VERBS_IOCTL ? context_of_fd(fd) : NULL;
    if (!context) {
        return real_ioctl(fd, request, argument);
    }
    int error = softefa_command_run(context, argument);
    return error ? fail(error) : 0;
}

int hook_close(int fd)
{
    static void *_Atomic next;
    struct context *context = context_of_fd(fd);

    if (context) {
        context_close(context, fd);
    }
    return NEXT(close, &next)(fd);
}

/* The kernel's own RDMA netlink would list its devices, and SYSFS_PATH would go unread. */
int hook_socket(int domain, int type, int protocol)
{
    static void *_Atomic next;

    if (domain == AF_NETLINK && protocol == NETLINK_RDMA) {
        if (!fabric_attach() || fabric->knobs.old_kernel) {
            return fail(EPROTONOSUPPORT);
        }
        protocol = NETLINK_STAND_IN;
    }
    return NEXT(socket, &next)(domain, type, protocol);
}

ssize_t hook_sendmsg(int fd, const struct msghdr *message, int flags)
{
    static void *_Atomic next;

    return netlink_is_request(fd, message) ? netlink_answer(fd, message)
                                           : NEXT(sendmsg, &next)(fd, message, flags);
}

/* libefa ends every post and every poll with this. */
int hook_pthread_spin_unlock(pthread_spinlock_t *lock)
{
    static void *_Atomic next;
    int result = NEXT(pthread_spin_unlock, &next)(lock);

    softefa_engine_poll();
    return result;
}

int hook_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    static void *_Atomic next;
    int result = NEXT(sigaction, &next)(number, action, old);

    if (result == 0 && number == SIGBUS && action) {
        doorbell_keep_handler();
    }
    return result;
}
