/* SPDX-License-Identifier: BSD-3-Clause */
/* link/: one packet pipe to each peer, whether shared memory or the device carries it. */
#ifndef EFAC_RDM_LINK_STATE_H
#define EFAC_RDM_LINK_STATE_H

#include "core/util/error.h"

typedef enum efac_polling {
    EFAC_POLL_NO_RAIL, /* until a peer may use the device */
    EFAC_POLL_ONE_RAIL,
    EFAC_POLL_EACH_RAIL,
} efac_polling;

/* The peers that are no longer needed, until they have ended. */
typedef struct efac_departures {
    uint64_t *incarnations;
    size_t count;
    size_t capacity;
    uint64_t review_at_us;
    uint64_t interval_us;
} efac_departures;

typedef struct efac_link_state {
    efac_polling polling;
    efac_departures departures;
    efac_error why_no_device;
    efac_error why_these_devices;
} efac_link_state;

#endif
