/* Threads that are inside munmap, madvise and free all through MPI_Init; threads.tap runs it. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/mpi/harness.h"

/* The kernel holds a thread that releases the page until `reports` is read. */
struct held_thread {
    pthread_t thread;
    int reports;
    void *page;
};

static void *map_page(void)
{
    void *page = mmap(NULL, (size_t)getpagesize(), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return page;
}

/* mmap then enters a hook, with nothing to order that after MPI_Init for ThreadSanitizer. */
static void *unmap_then_map(void *argument)
{
    struct held_thread *self = argument;
    CHECK_EQUAL(munmap(self->page, (size_t)getpagesize()), 0);
    return map_page();
}

static void *discard(void *argument)
{
    struct held_thread *self = argument;
    CHECK_EQUAL(madvise(self->page, (size_t)getpagesize(), MADV_DONTNEED), 0);
    return NULL;
}

/* ThreadSanitizer notices a hook's unordered read only just after the hook is installed. */
static void *keep_freeing(void *stop)
{
    while (!atomic_load_explicit((atomic_bool *)stop, memory_order_relaxed)) {
        void *volatile block = malloc(1);
        free(block);
    }
    return NULL;
}

static bool hold(struct held_thread *held, void *(*release)(void *))
{
    *held = (struct held_thread){.page = map_page()};
    held->reports = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (held->reports < 0) {
        return false;
    }
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE};
    struct uffdio_register subscription = {.range = {(uintptr_t)held->page, (size_t)getpagesize()},
                                           .mode = UFFDIO_REGISTER_MODE_MISSING};
    CHECK_EQUAL(ioctl(held->reports, UFFDIO_API, &api), 0);
    CHECK_EQUAL(ioctl(held->reports, UFFDIO_REGISTER, &subscription), 0);
    CHECK_EQUAL(pthread_create(&held->thread, NULL, release, held), 0);
    CHECK_EQUAL(poll(&(struct pollfd){.fd = held->reports, .events = POLLIN}, 1, -1), 1);
    return true;
}

static void let_go(const struct held_thread *held)
{
    struct uffd_msg report;
    CHECK_EQUAL(read(held->reports, &report, sizeof report), sizeof report);
    CHECK_EQUAL(pthread_join(held->thread, NULL), 0);
    close(held->reports);
}

int main(int argc, char **argv)
{
    static struct held_thread unmapping;
    static struct held_thread discarding;
    bool held = hold(&unmapping, unmap_then_map) && hold(&discarding, discard);
    static atomic_bool stop;
    pthread_t freeing;
    CHECK_EQUAL(pthread_create(&freeing, NULL, keep_freeing, &stop), 0);

    int provided;
    int rank;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    stop = true;
    CHECK_EQUAL(pthread_join(freeing, NULL), 0);
    if (held) {
        let_go(&unmapping);
        let_go(&discarding);
        MPI_Barrier(MPI_COMM_WORLD);
        printf("rank %d passed\n", rank);
    } else {
        puts("no userfaultfd");
    }
    MPI_Finalize();
    return 0;
}
