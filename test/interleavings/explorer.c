/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/interleavings/explorer.h"

#include <assert.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    THREADS_MAX = 4,
    LOCATIONS_MAX = 96,
    VERSIONS_MAX = 32,
    STEPS_MAX = 192,
    SEEN_SLOTS = 1 << 22
};

/* For each location, the oldest version that may still be read. */
struct view {
    uint8_t oldest[LOCATIONS_MAX];
};

struct version {
    uint64_t value;
    struct view released;
};

struct location {
    const void *address;
    struct version versions[VERSIONS_MAX];
    unsigned latest;
};

struct access {
    enum {
        LOAD,
        STORE,
        PLAIN_READ,
        COMPARE_EXCHANGE,
        FETCH_ADD,
        MEMBARRIER,
        SPIN,
        END
    } kind;
    unsigned location;
    memory_order order;
    uint64_t value;
    uint64_t expected;
};

struct thread {
    struct view view;
    struct access next;
    unsigned last_location;
    unsigned steps;
    uint64_t digest; /* of the versions that it has read and written */
};

static struct {
    explored_thread *run;
    unsigned thread_count;
    struct thread threads[THREADS_MAX];
    uint64_t results[THREADS_MAX][STEPS_MAX];
    struct location locations[LOCATIONS_MAX];
    uint64_t seen[SEEN_SLOTS];
    struct exploration outcome;
} world;

static struct {
    unsigned thread;
    unsigned step;
    jmp_buf stop;
} replay;

static unsigned location_of(const void *address)
{
    unsigned index = 0;
    while (world.locations[index].address && world.locations[index].address != address) {
        index++;
        assert(index < LOCATIONS_MAX);
    }
    world.locations[index].address = address;
    return index;
}

static _Noreturn void stop_before(struct access access)
{
    world.threads[replay.thread].next = access;
    longjmp(replay.stop, 1);
}

static uint64_t replay_access(const void *address, struct access access)
{
    if (replay.step == world.threads[replay.thread].steps) {
        access.location = location_of(address);
        stop_before(access);
    }
    return world.results[replay.thread][replay.step++];
}

uint64_t explored_load(const void *address, memory_order order)
{
    return replay_access(address, (struct access){.kind = LOAD, .order = order});
}

void explored_store(const void *address, uint64_t value, memory_order order)
{
    replay_access(address, (struct access){.kind = STORE, .order = order, .value = value});
}

uint64_t explored_plain_read(const void *address)
{
    return replay_access(address,
                         (struct access){.kind = PLAIN_READ, .order = memory_order_relaxed});
}

uint64_t explored_compare_exchange(const void *address, uint64_t expected, uint64_t desired,
                                   memory_order order)
{
    return replay_access(address, (struct access){COMPARE_EXCHANGE, 0, order, desired, expected});
}

uint64_t explored_fetch_add(const void *address, uint64_t addend, memory_order order)
{
    return replay_access(address, (struct access){FETCH_ADD, 0, order, addend, 0});
}

void explored_membarrier(void)
{
    replay_access(&world, (struct access){.kind = MEMBARRIER});
}

void explored_spin(void)
{
    stop_before((struct access){.kind = SPIN});
}

static void note_fault(const char *fault)
{
    world.outcome.fault = world.outcome.fault ? world.outcome.fault : fault;
}

void explored_require(bool condition, const char *fault)
{
    if (!condition) {
        note_fault(fault);
        stop_before((struct access){.kind = END});
    }
}

static void find_next_access(unsigned thread)
{
    replay.thread = thread;
    replay.step = 0;
    if (setjmp(replay.stop) == 0) {
        world.run(replay.thread);
        stop_before((struct access){.kind = END});
    }
}

static void merge(struct view *into, const struct view *from)
{
    for (unsigned i = 0; i < LOCATIONS_MAX; i++) {
        into->oldest[i] = from->oldest[i] > into->oldest[i] ? from->oldest[i] : into->oldest[i];
    }
}

static uint64_t mix(uint64_t digest, uint64_t value)
{
    digest = (digest + value + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return digest ^ digest >> 29;
}

static bool includes(memory_order order, memory_order half)
{
    return order == half || order == memory_order_acq_rel || order == memory_order_seq_cst;
}

/* A plain read also leaves a version, so that the next store must be ordered after it. */
static uint64_t perform(struct thread *thread, unsigned version)
{
    const struct access *access = &thread->next;
    struct location *location = &world.locations[access->location];
    uint8_t *oldest = &thread->view.oldest[access->location];
    struct version found = location->versions[version];
    bool fails = access->kind == COMPARE_EXCHANGE && found.value != access->expected;
    bool exchanges = access->kind == FETCH_ADD || (access->kind == COMPARE_EXCHANGE && !fails);
    if ((access->kind == STORE || access->kind == PLAIN_READ) && *oldest != version) {
        note_fault("a data race");
    }
    *oldest = version;
    if ((access->kind == LOAD || exchanges) && includes(access->order, memory_order_acquire)) {
        merge(&thread->view, &found.released);
    }
    if (access->kind == LOAD || fails) {
        return found.value;
    }
    assert(location->latest + 1 < VERSIONS_MAX);
    *oldest = ++location->latest;
    struct version *made = &location->versions[location->latest];
    bool keeps_value = access->kind == PLAIN_READ || access->kind == FETCH_ADD;
    made->value = (keeps_value ? found.value : 0) + access->value;
    made->released = exchanges ? found.released : (struct view){0};
    if (includes(access->order, memory_order_release)) {
        merge(&made->released, &thread->view);
    }
    return found.value;
}

/* All come to see what any has seen. Where the others stood is part of the state from now on. */
static uint64_t fence_all_threads(struct thread *caller)
{
    for (const struct thread *each = world.threads; each < world.threads + THREADS_MAX; each++) {
        merge(&caller->view, &each->view);
        caller->digest = mix(caller->digest, each->steps);
    }
    for (struct thread *each = world.threads; each < world.threads + THREADS_MAX; each++) {
        each->view = caller->view;
    }
    return 0;
}

/* Orders in which every access met the same version lead to the same state. */
static bool is_new_state(void)
{
    uint64_t digest = 0;
    for (unsigned i = 0; i < world.thread_count; i++) {
        digest = mix(digest, world.threads[i].digest);
    }
    size_t slot = digest % SEEN_SLOTS;
    for (; world.seen[slot]; slot = (slot + 1) % SEEN_SLOTS) {
        if (world.seen[slot] == digest) {
            return false;
        }
    }
    world.seen[slot] = digest;
    world.outcome.states++;
    assert(world.outcome.states < SEEN_SLOTS / 2);
    return true;
}

/* Whatever the others can do from here, they can also do before that thread's load. */
static bool spins_on_a_stale_value(void)
{
    for (unsigned i = 0; i < world.thread_count; i++) {
        const struct thread *thread = &world.threads[i];
        unsigned polled = thread->last_location;
        if (thread->next.kind == SPIN &&
            thread->view.oldest[polled] != world.locations[polled].latest) {
            return true;
        }
    }
    return false;
}

static void judge_if_final(void)
{
    bool spins = false;
    for (unsigned i = 0; i < world.thread_count; i++) {
        if (world.threads[i].next.kind == SPIN) {
            spins = true;
        } else if (world.threads[i].next.kind != END) {
            return;
        }
    }
    if (spins) {
        note_fault("a deadlock");
    } else {
        world.outcome.executions++;
    }
}

static void take_every_step(void);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as one execution is long */
static void take_step(unsigned index, unsigned version)
{
    struct thread *thread = &world.threads[index];
    struct thread before[THREADS_MAX];
    memcpy(before, world.threads, sizeof before);
    struct location *location = &world.locations[thread->next.location];
    unsigned latest = location->latest;
    assert(thread->steps < STEPS_MAX);
    world.results[index][thread->steps++] =
        thread->next.kind == MEMBARRIER ? fence_all_threads(thread) : perform(thread, version);
    thread->last_location = thread->next.location;
    thread->digest = mix(thread->digest, version);
    if (is_new_state()) {
        find_next_access(index);
        take_every_step();
    }
    location->latest = latest;
    memcpy(world.threads, before, sizeof before);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void take_every_step(void)
{
    if (spins_on_a_stale_value()) {
        return;
    }
    judge_if_final();
    for (unsigned i = 0; i < world.thread_count; i++) {
        const struct thread *thread = &world.threads[i];
        if (thread->next.kind == SPIN || thread->next.kind == END) {
            continue;
        }
        unsigned at = thread->next.location;
        unsigned latest = world.locations[at].latest;
        unsigned version = thread->next.kind == LOAD ? thread->view.oldest[at] : latest;
        for (; version <= latest && !world.outcome.fault; version++) {
            take_step(i, version);
        }
    }
}

struct exploration explore(explored_thread *run, unsigned threads)
{
    assert(threads <= THREADS_MAX);
    memset(&world, 0, sizeof(world));
    world.run = run;
    world.thread_count = threads;
    for (unsigned i = 0; i < threads; i++) {
        /* From equal digests, threads that take equal steps would make different states collide. */
        world.threads[i].digest = (uint64_t)(i + 1) << 32;
        find_next_access(i);
    }
    take_every_step();
    return world.outcome;
}

int explored_report(struct exploration result)
{
    printf("%zu states, %zu executions: %s\n", result.states, result.executions,
           result.fault ? result.fault : "no fault");
    return result.fault ? EXIT_FAILURE : EXIT_SUCCESS;
}

bool explored_is_relaxed(const char *function)
{
    static const char *relaxed;
    if (!relaxed) {
        const char *named = getenv("RELAX");
        relaxed = named ? named : "";
    }
    return strcmp(function, relaxed) == 0;
}

memory_order explored_order(const char *function, memory_order order)
{
    return explored_is_relaxed(function) ? memory_order_relaxed : order;
}
