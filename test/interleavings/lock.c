/* SPDX-License-Identifier: BSD-3-Clause */
/* core/rdm/base/lock.c itself: a caller without a mutex, beside the helper and the guest. */
#include "core/util/error.h"
#include "test/interleavings/explorer.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int try_mutex(pthread_mutex_t *mutex)
{
    return (int)explored_compare_exchange(mutex, 0, 1, memory_order_acquire);
}

static void take_mutex(pthread_mutex_t *mutex)
{
    if (try_mutex(mutex) != 0) {
        explored_spin();
    }
}

static long call_membarrier(void)
{
    if (!explored_is_relaxed("membarrier")) {
        explored_membarrier();
    }
    return 0;
}

static void store_in(const char *function, const void *address, uint64_t value, memory_order order);

/* The explorer's memory starts as zeroes, so it holds each value's difference from the first. */
/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-suspicious-include) */
#undef atomic_load_explicit
#undef atomic_store_explicit
#undef atomic_init
#define atomic_init(address, value) (*(address) = (value))
#define atomic_load_explicit(address, order)                                                     \
    ((__typeof__((void)0, *(address)))(explored_load(address, explored_order(__func__, order)) ^ \
                                       (uintptr_t) * (address)))
#define atomic_store_explicit(address, value, order) \
    store_in(__func__, address, (uintptr_t)(value) ^ (uintptr_t) * (address), order)
#define pthread_mutex_trylock try_mutex
#define pthread_mutex_lock take_mutex
#define pthread_mutex_unlock(mutex) explored_store(mutex, 0, memory_order_release)
#define syscall(number, command, ...) ((void)(command), call_membarrier())
#define nanosleep(...) explored_spin()
#define efac_fatal(...) abort()
#include "core/rdm/base/lock.c"
/* NOLINTEND(bugprone-macro-parentheses,bugprone-suspicious-include) */

static efac_lock_state lock;
static uint64_t endpoint; /* stands for all that the lock guards */
static bool has_guest;

/* Both sides write `wanted` freely. It only shortens the helper's turn. */
static void store_in(const char *function, const void *address, uint64_t value, memory_order order)
{
    if (address != &lock.wanted) {
        explored_store(address, value, explored_order(function, order));
    }
}

static void use_endpoint(void)
{
    explored_store(&endpoint, explored_plain_read(&endpoint) + 1, memory_order_relaxed);
}

/* Every other call is a poll, which gives up if another caller is in. */
static void make_calls(unsigned count)
{
    for (unsigned call = 0; call < count; call++) {
        if (efac_lock_enter(&lock) || efac_lock_take_mutex(&lock, call % 2 == 0)) {
            use_endpoint();
            efac_lock_release(&lock);
        }
    }
}

static void take_turns(unsigned count)
{
    for (unsigned turn = 0; turn < count; turn++) {
        efac_lock_take_over(&lock);
        use_endpoint();
        efac_lock_hand_back(&lock);
    }
}

static void run_thread(unsigned index)
{
    lock.duties = 0; /* another thread's replay may have stopped while it held the lock */
    if (index == 0) {
        make_calls(has_guest ? 3 : 4);
    } else {
        take_turns(has_guest ? 1 : 3);
    }
}

int main(int argc, char **argv)
{
    static const bool threaded = false;
    has_guest = argc == 2 && strcmp(argv[1], "guest") == 0;
    if (argc != 2 || !(has_guest || strcmp(argv[1], "helper") == 0)) {
        fputs("Usage: [RELAX=FUNCTION] lock helper|guest\n", stderr);
        return 2;
    }
    efac_lock_init(&lock, &threaded);
    return explored_report(explore(run_thread, has_guest ? 3 : 2));
}
