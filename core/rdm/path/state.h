/* SPDX-License-Identifier: BSD-3-Clause */
/* path/: the device's paths to a peer, on one rail or several. */
#ifndef EFAC_RDM_PATH_STATE_H
#define EFAC_RDM_PATH_STATE_H

#include "core/util/pool.h"

typedef struct efac_path_state {
    uint32_t in_flight_max; /* work requests that one path may have in flight */
    uint32_t peer_to_reset; /* the handle of an implicit peer whose AH is wanted, or 0 */
    bool reset_tried;       /* for the AH that is wanted now */
    uint64_t refusals;      /* calls of efac_back_off */
    uint64_t lateness_us;   /* how long the completions that are being handled may have waited */
    uint64_t jitter;        /* the state of a random number generator */
    efac_pool rdmas;
} efac_path_state;

#endif
