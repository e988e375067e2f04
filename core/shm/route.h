/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Whether a message of several packets goes through the ring or by CMA. Between cores that share a
 * cache the ring is several times faster, and between others slower. Topology does not tell which,
 * for ranks may be unbound and a hypervisor moves them, so the ring is timed.
 */
#ifndef EFAC_SHM_ROUTE_H
#define EFAC_SHM_ROUTE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a CMA transfer takes: a round trip and a system call, then both cores copying. */
#define EFAC_CMA_START_NS 2000
#define EFAC_CMA_BYTES_PER_NS 28
#define EFAC_CMA_TURNS 255

typedef struct efac_shm_route {
    uint8_t cma_turns; /* messages until the ring is tried again */
    bool was_slow;
    bool lacks_cma; /* the receiver cannot use CMA, so an offer only adds a round trip */
} efac_shm_route;

/* One slow write may be an interrupt, so it takes two in a row. */
static inline void efac_shm_route_note(efac_shm_route *route, size_t size, int64_t ring_ns,
                                       int64_t cma_start_ns)
{
    bool slow = ring_ns > cma_start_ns + (int64_t)size / EFAC_CMA_BYTES_PER_NS;
    route->cma_turns = slow && route->was_slow ? EFAC_CMA_TURNS : 0;
    route->was_slow = slow;
}

#endif
