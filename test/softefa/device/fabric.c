/* SPDX-License-Identifier: BSD-3-Clause */
#include "fabric.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct fabric *fabric;

static char file_path[PATH_MAX];
static int file = -1;

void complain(const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    fprintf(stderr, "softefa: %s\n", text);
}

static int open_in(const char *directory, int flags)
{
    snprintf(file_path, sizeof(file_path), "%s/" FABRIC_FILE_NAME, directory);
    file = openat(AT_FDCWD, file_path, O_RDWR | O_CLOEXEC | flags, 0600);
    return file < 0 ? errno : 0;
}

static int map_file(void)
{
    /* The compiler may rely on the structure's alignment, which exceeds what mmap gives. */
    size_t bytes = sizeof(*fabric);
    char *room = mmap(NULL, bytes + FABRIC_PAGE_BYTES, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED) {
        return errno;
    }
    char *start = room + -(uintptr_t)room % FABRIC_PAGE_BYTES;
    if (mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
        return errno;
    }
    /* Gigabytes of holes belong neither in a core dump nor in read-ahead. */
    madvise(start, bytes, MADV_DONTDUMP);
    madvise(start, bytes, MADV_RANDOM);
    fabric = (struct fabric *)start;
    return 0;
}

static int init_locks(void)
{
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    int error = pthread_mutex_init(&fabric->lock, &attributes);
    if (!error) {
        error = pthread_mutex_init(&fabric->pin_lock, &attributes);
    }
    pthread_mutexattr_destroy(&attributes);
    return error;
}

int fabric_create(const char *directory)
{
    int error = open_in(directory, O_CREAT | O_EXCL);
    if (error) {
        return error;
    }
    if (ftruncate(file, sizeof(*fabric)) != 0) {
        return errno;
    }
    error = map_file();
    return fabric ? init_locks() : error;
}

static void attach_once(void)
{
    const char *directory = getenv(FABRIC_DIR_VARIABLE);
    if (!directory) {
        complain(FABRIC_DIR_VARIABLE " is not set. Start the program with softefa-run, and let "
                                     "launch agents keep the environment.");
        return;
    }
    int error = open_in(directory, 0);
    if (!error && lseek(file, 0, SEEK_END) != (off_t)sizeof(*fabric)) {
        complain("%s has the wrong size. Use the softefa-run built with this library.", file_path);
        return;
    }
    if (!error) {
        error = map_file();
    }
    if (error) {
        complain("cannot map %s: %s. softefa-run must still be running, and its TMPDIR must be "
                 "visible to every process.",
                 file_path, strerror(error));
    }
}

bool fabric_attach(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, attach_once);
    return fabric != NULL;
}

int fabric_open_file(void)
{
    return openat(AT_FDCWD, file_path, O_RDWR | O_CLOEXEC);
}

int fabric_file(void)
{
    return file;
}

/*
 * A killed holder's work is taken over as it stands: an event copies its data first and leaves
 * the schedule last, so the next holder repeats one that was cut short.
 */
static bool acquired(pthread_mutex_t *mutex, int result)
{
    if (result == EOWNERDEAD) {
        result = pthread_mutex_consistent(mutex);
    }
    return result == 0;
}

void fabric_lock_mutex(pthread_mutex_t *mutex)
{
    if (!acquired(mutex, pthread_mutex_lock(mutex))) {
        complain("the lock in %s is damaged; look for a stray write", file_path);
        abort();
    }
}

void fabric_lock(void)
{
    fabric_lock_mutex(&fabric->lock);
}

bool fabric_trylock(void)
{
    return acquired(&fabric->lock, pthread_mutex_trylock(&fabric->lock));
}

void fabric_unlock(void)
{
    pthread_mutex_unlock(&fabric->lock);
}

bool fabric_prepare_ring(void *ring, size_t bytes)
{
    if (bytes && fallocate(file, 0, (off_t)fabric_offset(ring), (off_t)bytes) != 0 &&
        errno == ENOSPC) {
        complain("no space left for a queue in %s. Point TMPDIR at a larger file system.",
                 file_path);
        return false;
    }
    memset(ring, 0, bytes);
    return true;
}
