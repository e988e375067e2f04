/* SPDX-License-Identifier: BSD-3-Clause */
/* ep/: the event loop, and the calls that span the other folders. */
#ifndef EFAC_RDM_EP_STATE_H
#define EFAC_RDM_EP_STATE_H

#include "core/shm/ring.h"
#include "core/util/pool.h"

typedef struct efac_ep_state {
    unsigned ring_count;
    efac_shm_reader queue; /* of the inbox */
    efac_shm_reader rings[EFAC_SHM_RINGS_MAX];
    unsigned periods;     /* how often the periodic work has run */
    uint64_t sweep_at_us; /* when the watchdog is next due */
    efac_pool discards;   /* efac_discard */
} efac_ep_state;

#endif
