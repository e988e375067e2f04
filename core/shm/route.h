/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Chooses between the ring and CMA for a message of several packets. The ring is several times
 * faster between cores that share a cache, and slower between others. Topology cannot tell which
 * case holds, since ranks may be unbound and a hypervisor moves them, so the ring is timed.
 */
#ifndef EFAC_SHM_ROUTE_H
#define EFAC_SHM_ROUTE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The cost of a CMA transfer: a round trip and a system call, then both cores copying. */
#define EFAC_CMA_START_NS 2000
#define EFAC_CMA_BYTES_PER_NS 28
#define EFAC_CMA_TURNS 255

typedef struct efac_shm_route {
    uint8_t cma_turns; /* messages until the ring is tried again */
    bool was_slow;
    bool lacks_cma; /* the receiver cannot use CMA, so an RTS only adds a round trip */
} efac_shm_route;

/* Switches to CMA after two slow ring writes in a row; one alone may be due to an interrupt. */
static inline void efac_shm_route_note(efac_shm_route *route, size_t size, int64_t ring_ns,
                                       int64_t cma_start_ns)
{
    bool slow = ring_ns > cma_start_ns + (int64_t)size / EFAC_CMA_BYTES_PER_NS;
    route->cma_turns = slow && route->was_slow ? EFAC_CMA_TURNS : 0;
    route->was_slow = slow;
}

#endif
