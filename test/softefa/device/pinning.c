/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * userfaultfd reports every unmap, move and discard, however it was asked for. Its write-protect
 * mode is used without ever protecting a page, so no access faults, the kernel's included.
 *
 * The kernel holds the thread that caused an event until the watcher has read it. The watcher
 * reads and records under pin_lock, so whoever takes that lock afterwards sees the loss. It must
 * never wait for anything that such a thread could hold: not the fabric's lock, not malloc.
 */
#include "pinning.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "context.h"
#include "engine.h"
#include "mappings.h"
#include "relay.h"

/* Linux 6.7: lets mappings of files be watched too. */
#ifndef UFFD_FEATURE_WP_ASYNC
#define UFFD_FEATURE_WP_ASYNC (1 << 15)
#endif

static int events = -1;
static _Atomic bool watcher_runs;
static _Atomic bool shared;
static bool complained;

/* Under pin_lock: the registrations of this process, and a range known to report events. */
static uint32_t watched[FABRIC_MAX_MRS];
static uint32_t watched_count;
static struct mapping subscribed;

static struct pin *pin_of(const struct mr *mr)
{
    return &fabric->pins[INDEX_OF(mr, mrs)];
}

static void lock_pins(void)
{
    fabric_lock_mutex(&fabric->pin_lock);
}

static void unlock_pins(void)
{
    pthread_mutex_unlock(&fabric->pin_lock);
}

/* With no room left, the last entry grows to cover the loss: too strict rather than blind. */
static void add_loss(struct pin *pin, struct loss loss)
{
    for (uint32_t i = 0; i < pin->loss_count; i++) {
        struct loss *known = &pin->losses[i];
        if ((loss.start <= known->end && known->start <= loss.end) || i == PIN_MAX_LOSSES - 1) {
            known->start = MIN(known->start, loss.start);
            known->end = MAX(known->end, loss.end);
            return;
        }
    }
    pin->losses[pin->loss_count++] = loss;
}

static void record(const struct uffd_msg *event)
{
    struct loss loss = {event->arg.remove.start, event->arg.remove.end, event->event};

    if (event->event == UFFD_EVENT_REMAP) {
        loss.start = event->arg.remap.from;
        loss.end = loss.start + event->arg.remap.len;
    }
    subscribed = (struct mapping){0};
    for (uint32_t i = 0; i < watched_count; i++) {
        const struct mr *mr = &fabric->mrs[watched[i]];
        if (loss.start < mr->address + mr->length && mr->address < loss.end) {
            add_loss(pin_of(mr), loss);
        }
    }
}

static void *watch_events(void *unused)
{
    struct pollfd waiting = {.fd = events, .events = POLLIN};
    struct uffd_msg event;

    (void)unused;
    watcher_runs = true;
    while (poll(&waiting, 1, -1) < 0 || waiting.revents == POLLIN) {
        lock_pins();
        if (read(waiting.fd, &event, sizeof(event)) == sizeof(event)) {
            record(&event);
            relay_send(&event);
        }
        unlock_pins();
    }
    complain("pinning is no longer checked: the program closed descriptor %d.", waiting.fd);
    return NULL;
}

static void close_events(void)
{
    if (events >= 0) {
        close(events);
    }
    events = -1;
}

/* This and the next two return 0 or an errno. */
static int open_events(uint64_t extra_features)
{
    struct uffdio_api api = {
        .api = UFFD_API,
        .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMAP |
                    UFFD_FEATURE_EVENT_REMOVE | extra_features,
    };

    events = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    return events >= 0 && ioctl(events, UFFDIO_API, &api) == 0 ? 0 : errno;
}

static int start_watcher(void)
{
    int error = open_events(UFFD_FEATURE_WP_ASYNC);

    if (error) {
        close_events();
        error = open_events(0);
    }
    if (!error) {
        error = engine_start_thread(watch_events, "softefa-pins");
    }
    if (error) {
        close_events();
        return error;
    }
    /* A thread may unmap memory as it starts, and the watcher cannot wait for itself. */
    while (!watcher_runs) {
        sched_yield();
    }
    return 0;
}

/* Takes whole mappings: a part would split one in two, which mremap() then refuses. */
static int subscribe(uint64_t start, uint64_t end)
{
    struct mapping whole;

    if (subscribed.start <= start && end <= subscribed.end) {
        return 0;
    }
    if (!mapping_around(start, end, &whole)) {
        return ENOENT;
    }
    struct uffdio_register request = {
        .range = {whole.start, whole.end - whole.start},
        .mode = UFFDIO_REGISTER_MODE_WP,
    };
    if (ioctl(events, UFFDIO_REGISTER, &request) != 0) {
        return errno;
    }
    subscribed = whole;
    return 0;
}

/*
 * Another thread's unmap frees an address before it reports so, and that report must not count
 * against the address's next user. Until it is read, the kernel refuses this idle request.
 */
static void await_earlier_events(uint64_t address)
{
    uint64_t page = (uint64_t)getpagesize();
    struct uffdio_writeprotect unprotect = {.range = {address - address % page, page}};

    while (ioctl(events, UFFDIO_WRITEPROTECT, &unprotect) != 0 && errno == EAGAIN) {
        sched_yield();
    }
}

static int watch(const struct mr *mr)
{
    int error = watcher_runs ? 0 : start_watcher();

    if (error) {
        return error;
    }
    await_earlier_events(mr->address);
    lock_pins();
    error = subscribe(mr->address, mr->address + mr->length);
    if (!error) {
        watched[watched_count++] = INDEX_OF(mr, mrs);
        pin_of(mr)->place = watched_count;
    }
    unlock_pins();
    return error;
}

void pinning_watch(const struct mr *mr, struct softefa_counts *counts)
{
    pin_of(mr)->place = pin_of(mr)->loss_count = 0;
    if (fabric->knobs.no_pinning) {
        return;
    }
    int error = watch(mr);
    counts->pinned += !error;
    if (error && !complained) {
        complained = true;
        complain("pinning is not checked for %s memory of process %d: userfaultfd: %s. It needs "
                 "Linux 5.11 (6.7 for mapped files), /proc, leave from seccomp, and no other user "
                 "of userfaultfd. --no-pinning silences this.",
                 watcher_runs ? "some" : "any", (int)context_own_pid(), strerror(error));
    }
}

void pinning_forget(const struct mr *mr)
{
    lock_pins();
    uint32_t place = pin_of(mr)->place;
    if (place) {
        uint32_t last = watched[--watched_count];
        watched[place - 1] = last;
        fabric->pins[last].place = place;
    }
    unlock_pins();
}

/* The event that took one of the region's pages, or 0. */
static uint8_t find_loss(const struct pin *pin, struct region region)
{
    uint8_t event = 0;

    lock_pins();
    for (uint32_t i = 0; !event && region.length && i < pin->loss_count; i++) {
        const struct loss *loss = &pin->losses[i];
        if (loss->start < region.address + region.length && region.address < loss->end) {
            event = loss->event;
        }
    }
    unlock_pins();
    return event;
}

static const char *describe(uint8_t event)
{
    switch (event) {
    case UFFD_EVENT_REMAP:
        return "moved";
    case UFFD_EVENT_REMOVE:
        return "discarded";
    default:
        return "unmapped or mapped over";
    }
}

bool pinning_check(const struct mr *mr, struct region region)
{
    uint8_t event = find_loss(pin_of(mr), region);

    if (event && !region.owner->dead) {
        context_abort(region.owner,
                      "stale registration: a request names %u bytes at %#" PRIx64 ", where memory "
                      "was %s after it was registered. Hardware would use the old pages. Register "
                      "the memory again.",
                      region.length, region.address, describe(event));
    }
    return !event;
}

void pinning_share(int fd, const struct uffdio_api *wanted)
{
    bool for_events = wanted->features & UFFD_FEATURE_PAGEFAULT_FLAG_WP &&
                      wanted->features & UFFD_FEATURE_EVENT_UNMAP;

    if (for_events && fabric_attach() && !fabric->knobs.no_pinning) {
        fabric_lock();
        if (watcher_runs || start_watcher() == 0) {
            lock_pins();
            shared = relay_open(fd) || shared;
            unlock_pins();
        }
        fabric_unlock();
    }
}

int pinning_stand_in(int fd)
{
    if (!shared || fd == events) { /* the device's own requests come with pin_lock held */
        return -1;
    }
    lock_pins();
    int stand_in = relay_is(fd) ? events : -1;
    unlock_pins();
    return stand_in;
}

static bool client_is_behind(void)
{
    lock_pins();
    bool behind = relay_has_unread_events();
    unlock_pins();
    return behind;
}

void pinning_await_client(void)
{
    while (client_is_behind()) {
        sched_yield();
    }
}

/* A child inherits neither the watcher nor the subscriptions. */
static void forget_parent(void)
{
    close_events();
    relay_close();
    watcher_runs = shared = complained = false;
    watched_count = 0;
    subscribed = (struct mapping){0};
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}
