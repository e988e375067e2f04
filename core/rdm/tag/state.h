/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_RDM_TAG_STATE_H
#define EFAC_RDM_TAG_STATE_H

#include "core/util/list.h"
#include "core/util/map.h"
#include "core/util/pool.h"

typedef struct efac_match_queue {
    efac_list posted;      /* those not in the index, and younger than all that are */
    efac_map posted_index; /* by pattern */
    efac_list unexpected;
    efac_map unexpected_index;
    uint8_t posted_shapes; /* which wildcards the indices hold keys for, a bit for each shape */
    uint8_t unexpected_shapes;
} efac_match_queue;

typedef struct efac_matcher {
    efac_match_queue **queues; /* two for each context: negative tags have their own */
    size_t queue_count;
    uint64_t next_order;
    efac_pool index_entries;
} efac_matcher;

#endif
