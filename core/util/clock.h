/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_UTIL_CLOCK_H
#define EFAC_UTIL_CLOCK_H

#include <sched.h>
#include <stdint.h>
#include <time.h>

#define EFAC_US_PER_SECOND UINT64_C(1000000)
#define EFAC_YIELDS_BEFORE_SLEEP 64

static inline int64_t efac_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 * (int64_t)EFAC_US_PER_SECOND + now.tv_nsec;
}

static inline uint64_t efac_now_us(void)
{
    return (uint64_t)efac_now_ns() / 1000;
}

/* Waits for a thread. Yields, then sleeps: only sleep lets a lower real-time priority run. */
static inline void efac_let_others_run(unsigned tries)
{
    if (tries < EFAC_YIELDS_BEFORE_SLEEP) {
        sched_yield();
    } else {
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    }
}

#endif
