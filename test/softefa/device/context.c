/* SPDX-License-Identifier: BSD-3-Clause */
#include "context.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ah.h"
#include "cq.h"
#include "host.h"
#include "memory.h"
#include "qp.h"

/* By context index: this process's descriptor + 1, or 0. Every close() looks here, unlocked. */
static _Atomic int own_files[FABRIC_MAX_CONTEXTS];
static _Atomic uint32_t own_files_end;
static pid_t own_pid;

pid_t context_own_pid(void)
{
    return own_pid;
}

static void forget_parent(void)
{
    own_files_end = 0;
    for (uint32_t i = 0; i < FABRIC_MAX_CONTEXTS; i++) {
        own_files[i] = 0;
    }
    own_pid = getpid();
    host_forget_own();
}

__attribute__((constructor)) static void follow_forks(void)
{
    own_pid = getpid();
    pthread_atfork(NULL, NULL, forget_parent);
}

/*
 * A context's device file holds a lock on one byte of the fabric. The kernel drops it however
 * the owner ends, which tells the living from the dead without trusting a pid.
 */
static struct flock life_lock(const struct context *context, short type)
{
    return (struct flock){.l_type = type, .l_start = INDEX_OF(context, contexts), .l_len = 1};
}

static bool set_life_lock(const struct context *context, int fd, short type)
{
    struct flock lock = life_lock(context, type);

    return fcntl(fd, F_OFD_SETLK, &lock) == 0;
}

static bool owner_is_gone(const struct context *context)
{
    struct flock lock = life_lock(context, F_WRLCK);

    return fcntl(fabric_file(), F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

static void release(struct context *context)
{
    qp_release_all(context);
    cq_release_all(context);
    ah_release_all(context);
    memory_release_all(context);
    context_nic(context)->contexts--;
    fabric->open_contexts--;
    context->used = false;
}

void context_collect_dead(void)
{
    for (uint32_t i = 0; i < FABRIC_MAX_CONTEXTS; i++) {
        if (fabric->contexts[i].used && owner_is_gone(&fabric->contexts[i])) {
            release(&fabric->contexts[i]);
        }
    }
}

/* Payloads are copied by pid, so a pid must mean the same to every process. */
static bool join_pid_namespace(void)
{
    struct stat status;

    if (fstatat(AT_FDCWD, "/proc/self/ns/pid", &status, 0) != 0) {
        return true;
    }
    if (fabric->open_contexts && fabric->pid_namespace != status.st_ino) {
        complain("the device is in use from another PID namespace. Give each namespace a "
                 "softefa-run of its own.");
        return false;
    }
    fabric->pid_namespace = status.st_ino;
    return true;
}

static struct context *claim_free_context(int fd)
{
    for (uint32_t i = 0; i < FABRIC_MAX_CONTEXTS; i++) {
        if (!fabric->contexts[i].used && set_life_lock(&fabric->contexts[i], fd, F_WRLCK)) {
            return &fabric->contexts[i];
        }
    }
    complain("cannot open another context: one run holds at most %d at once, and TMPDIR must "
             "allow file locks",
             FABRIC_MAX_CONTEXTS);
    return NULL;
}

static bool add_context(uint32_t number, int fd)
{
    context_collect_dead();
    struct host *host = join_pid_namespace() ? host_of_process() : NULL;
    struct context *context = host ? claim_free_context(fd) : NULL;
    if (!context) {
        return false;
    }
    struct nic *nic = host_nic(host, number);
    if (nic->contexts++ == 0) {
        nic->profile = fabric->profile;
    }
    *context = (struct context){.used = true, .pid = own_pid, .nic = INDEX_OF(nic, nics)};
    context->doorbell_batch =
        fabric->knobs.doorbell_batch ? fabric->knobs.doorbell_batch : NIC_MAX_TX_BATCH;
    fabric->open_contexts++;

    uint32_t index = INDEX_OF(context, contexts);
    own_files[index] = fd + 1;
    if (own_files_end <= index) {
        own_files_end = index + 1;
    }
    return true;
}

int context_open(uint32_t number)
{
    int fd = fabric_open_file();
    if (fd < 0) {
        return -1;
    }
    /* Under Yama, lets the process that runs the engine reach our buffers. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);

    fabric_lock();
    bool added = add_context(number, fd);
    fabric_unlock();
    if (!added) {
        close(fd);
        errno = ENOMEM;
        return -1;
    }
    return fd;
}

struct context *context_of_fd(int fd)
{
    for (uint32_t i = 0; fd >= 0 && i < own_files_end; i++) {
        if (own_files[i] - 1 == fd) {
            /* The child of a vfork shares this table but owns nothing in it. */
            return getpid() == own_pid ? &fabric->contexts[i] : NULL;
        }
    }
    return NULL;
}

void context_close(struct context *context, int fd)
{
    fabric_lock();
    own_files[INDEX_OF(context, contexts)] = 0;
    release(context);
    /* A ring that is still mapped would keep the lock beyond close(). */
    set_life_lock(context, fd, F_UNLCK);
    fabric_unlock();
}

void context_abort(struct context *context, const char *format, ...)
{
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    complain("aborting process %d (efa_%u): %s", (int)context->pid, context_nic_number(context),
             text);

    context->dead = true;
    if (context->pid == own_pid) {
        abort();
    }
    if (!owner_is_gone(context)) {
        kill(context->pid, SIGABRT);
    }
}
