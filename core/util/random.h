/* SPDX-License-Identifier: BSD-3-Clause */
/* Cheap pseudo-random numbers that leave the program's own generators alone. */
#ifndef EFAC_UTIL_RANDOM_H
#define EFAC_UTIL_RANDOM_H

#include <stdint.h>

/* Any value of `state` is a seed. */
static inline uint32_t efac_random_below(uint64_t *state, uint32_t bound)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*state >> 32) % bound;
}

#endif
