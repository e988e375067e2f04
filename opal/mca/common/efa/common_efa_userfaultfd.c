/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The kernel's reports of unmapped, moved and discarded pages, however they were asked for.
 * Mappings are subscribed in write-protect mode and no page is ever protected, so nothing faults.
 *
 * The kernel holds the thread that changed a mapping until the reader has read its report. So the
 * reader must wait for nothing that such a thread could hold: not the endpoint, not malloc. That is
 * why it is not the helper thread, which needs both.
 */
#include "opal/mca/common/efa/common_efa_internal.h"
#include "opal/mca/common/efa/common_efa_memory.h"

#include "core/util/clock.h"
#include "core/util/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FEATURES_NEEDED                                                                     \
    (UFFD_FEATURE_PAGEFAULT_FLAG_WP | UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMAP | \
     UFFD_FEATURE_EVENT_REMOVE)
/* UFFD_FEATURE_WP_ASYNC, of Linux 6.7: a program's initialized data can be subscribed too. */
#define FEATURE_ANY_MAPPING (1 << 15)
/* How long to wait for unread reports. After that we register anew, which is always safe. */
#define YIELDS_FOR_A_REPORT 64
/* See may_subscribe_another. */
#define SUBSCRIPTIONS_UNRATIONED 1000
#define SUBSCRIPTIONS_PER_REFUSAL 8
#define REQUESTS_PER_COUNT 256

static int reports = -1;
static int stop = -1; /* an eventfd that ends the reader */
static pthread_t reader;
/* Odd while the reader is taking a report and passing it on. */
static atomic_uint reader_phase;

static void pass_on_report(void)
{
    struct uffd_msg report;
    if (read(reports, &report, sizeof report) != sizeof report) {
        return;
    }
    if (report.event == UFFD_EVENT_REMAP) {
        opal_common_efa_pages_changed(report.arg.remap.from, report.arg.remap.len);
    } else {
        opal_common_efa_pages_changed(report.arg.remove.start,
                                      report.arg.remove.end - report.arg.remove.start);
    }
}

static void *read_reports(void *unused)
{
    struct pollfd sources[] = {{.fd = reports, .events = POLLIN}, {.fd = stop, .events = POLLIN}};
    while (poll(sources, 2, -1) < 0 || sources[0].revents == POLLIN) {
        reader_phase++;
        pass_on_report();
        reader_phase++;
    }
    return unused;
}

static void await_reader(void)
{
    unsigned phase = reader_phase;
    for (unsigned tries = 0; phase % 2 == 1 && reader_phase == phase; tries++) {
        efac_let_others_run(tries);
    }
}

/*
 * Returns 0 if one subscribed mapping holds the range, ENOENT if none does, and EAGAIN while a
 * report is unread. UFFDIO_CONTINUE does nothing to private memory; only its errno is of use.
 */
static int query_range(uintptr_t start, uintptr_t end)
{
    struct uffdio_continue request = {.range = {start, end - start}};
    for (unsigned yields = 0; ioctl(reports, UFFDIO_CONTINUE, &request) != 0; yields++) {
        if (errno != EAGAIN || yields == YIELDS_FOR_A_REPORT) {
            return errno == EINVAL || errno == EEXIST || errno == EFAULT ? 0 : errno;
        }
        sched_yield();
    }
    return 0;
}

/* For a range that spans mappings, halves the query until it fits in the first, and goes on. */
static bool is_subscribed(uintptr_t start, uintptr_t end)
{
    uintptr_t page = (uintptr_t)getpagesize();
    uintptr_t next = start / page;
    uintptr_t last = (end - 1) / page;
    uintptr_t count = last + 1 - next;
    while (next <= last) {
        int error = query_range(next * page, (next + count) * page);
        if (error == 0) {
            next += count;
            count = last + 1 - next;
        } else if (error == ENOENT && count > 1) {
            count /= 2;
        } else {
            return false;
        }
    }
    return true;
}

/*
 * Reports alone are not enough. An unmap's may come after another thread has reused the address,
 * and shmat with SHM_REMAP, or another userfaultfd, can end a subscription without one.
 */
void opal_common_efa_confirm(uintptr_t start, uintptr_t end)
{
    if (!is_subscribed(start, end)) {
        opal_common_efa_pages_changed(start, end - start);
    }
    await_reader();
}

static int add_subscription(uintptr_t start, uintptr_t end)
{
    struct uffdio_register request = {.range = {start, end - start},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    return ioctl(reports, UFFDIO_REGISTER, &request) == 0 ? 0 : errno;
}

static const char *count_subscription(opal_common_efa_mapping mapping, void *count)
{
    *(size_t *)count += mapping.is_own && is_subscribed(mapping.start, mapping.start + 1);
    return NULL;
}

/*
 * A subscribed mapping never merges with a later neighbour, and a process may have only 65,530.
 * So the more there are, the more requests are refused: meanwhile new mappings merge, and one
 * subscription covers them all.
 */
static bool may_subscribe_another(void)
{
    static size_t requests;
    static size_t subscriptions;
    static size_t refusals;
    if (++requests % REQUESTS_PER_COUNT == 0) {
        subscriptions = 0;
        opal_common_efa_visit_mappings(0, UINTPTR_MAX, count_subscription, &subscriptions);
    }
    bool refuses = SUBSCRIPTIONS_UNRATIONED + refusals * SUBSCRIPTIONS_PER_REFUSAL < subscriptions;
    refusals = refuses ? refusals + 1 : 0;
    return !refuses;
}

/*
 * Subscribes whole mappings, so that they stay few and the kernel can remap them. The heap's top is
 * left out, so that the heap grows in one piece.
 */
const char *opal_common_efa_subscribe(opal_common_efa_mapping mapping, uintptr_t end)
{
    if (mapping.is_heap) {
        size_t page = (size_t)getpagesize();
        mapping.end = efac_min(mapping.end, efac_divide_up(end, page) * page);
    }
    if (!is_subscribed(mapping.start, mapping.start + 1)) {
        if (!may_subscribe_another()) {
            return "the process keeps them in more than 1,000 separate mappings. Fix: allocate "
                   "them together, or reuse them.";
        }
        /* It may have been subscribed before, and changed unseen since. */
        opal_common_efa_pages_changed(mapping.start, mapping.end - mapping.start);
    }
    await_reader();
    int error = add_subscription(mapping.start, mapping.end);
    if (error == EBUSY) {
        return "something else in the process watches them through userfaultfd. Fix: if it is "
               "libfabric, set FI_MR_CACHE_MONITOR to disabled.";
    }
    return error == 0 ? NULL
                      : "this kernel's userfaultfd cannot watch them. Fix: use memory from malloc, "
                        "or Linux 6.7 or newer.";
}

static const char *unsubscribe(opal_common_efa_mapping mapping, IGNORED void *unused)
{
    struct uffdio_range range = {mapping.start, mapping.end - mapping.start};
    /* Subscribing again fails if the subscription is another's. */
    if (mapping.is_own && is_subscribed(mapping.start, mapping.start + 1) &&
        add_subscription(mapping.start, mapping.end) == 0) {
        ioctl(reports, UFFDIO_UNREGISTER, &range);
    }
    return NULL;
}

static void close_descriptors(void)
{
    if (reports >= 0) {
        close(reports);
    }
    if (stop >= 0) {
        close(stop);
    }
    reports = stop = -1;
}

/* Unsubscribes first: a child's copy of the descriptor would keep subscriptions with no reader. */
void opal_common_efa_close_userfaultfd(void)
{
    if (reports >= 0) {
        opal_common_efa_visit_mappings(0, UINTPTR_MAX, unsubscribe, NULL);
        eventfd_write(stop, 1);
        pthread_join(reader, NULL);
        close_descriptors();
    }
}

static bool enable_features(uint64_t features)
{
    struct uffdio_api api = {.api = UFFD_API, .features = features};
    return ioctl(reports, UFFDIO_API, &api) == 0;
}

static int open_descriptors(void)
{
    reports = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    bool enabled = reports >= 0 && (enable_features(FEATURES_NEEDED | FEATURE_ANY_MAPPING) ||
                                    enable_features(FEATURES_NEEDED));
    return enabled && (stop = eventfd(0, EFD_CLOEXEC)) >= 0 ? 0 : errno;
}

/* Does a page count as subscribed when it is, and not before? */
static int try_a_page(void)
{
    size_t size = (size_t)getpagesize();
    void *page = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        return errno;
    }
    uintptr_t start = (uintptr_t)page;
    bool works = !is_subscribed(start, start + size) &&
                 add_subscription(start, start + size) == 0 && is_subscribed(start, start + size);
    munmap(page, size);
    return works ? 0 : EOPNOTSUPP;
}

int opal_common_efa_open_userfaultfd(void)
{
    static bool has_fork_handler;
    if (!has_fork_handler) {
        has_fork_handler = true;
        pthread_atfork(NULL, NULL, close_descriptors);
    }
    int error = open_descriptors();
    if (error || (error = efac_thread_start(&reader, "efa-pages", read_reports, NULL))) {
        close_descriptors();
    } else if ((error = try_a_page())) {
        opal_common_efa_close_userfaultfd();
    }
    return error;
}
