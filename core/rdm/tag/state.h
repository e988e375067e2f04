/* SPDX-License-Identifier: BSD-3-Clause */
/* tag/: matched messages. */
#ifndef EFAC_RDM_TAG_STATE_H
#define EFAC_RDM_TAG_STATE_H

#include "core/rdm/base/wire.h"
#include "core/shm/segment.h"
#include "core/util/id_table.h"
#include "core/util/list.h"
#include "core/util/pool.h"

typedef struct efac_match_queue {
    efac_list posted;           /* receives not in the index, all younger than those in it */
    efac_id_table posted_index; /* by pattern */
    efac_list unexpected;
    efac_id_table unexpected_index;
    uint8_t posted_shapes; /* a bit for each shape of pattern in the index */
    uint8_t unexpected_shapes;
} efac_match_queue;

typedef struct efac_matcher {
    efac_match_queue **queues; /* two for each context: negative tags have their own */
    size_t queue_count;
    uint64_t next_order;
    efac_pool index_entries;
} efac_matcher;

/* The receives whose data comes in headerless packets, by the slot in the immediate. */
typedef struct efac_streams {
    struct efac_rx_op *receives[EFAC_STREAM_SLOTS];
    bool taken[EFAC_STREAM_SLOTS];
    uint32_t opened;
} efac_streams;

typedef struct efac_budget {
    size_t used;         /* by unexpected messages */
    uint32_t *throttled; /* handles of the peers that we have throttled */
    size_t throttled_count;
    size_t throttled_capacity;
    size_t held_sends; /* our sends that wait because their receivers have throttled us */
    uint64_t held_since_us;
    bool held_noticed;
} efac_budget;

#define EFAC_MESSAGE_POOLS 2

typedef struct efac_tag_state {
    efac_matcher matcher;
    efac_budget budget;
    efac_pool message_pools[EFAC_MESSAGE_POOLS];
    efac_pool rx_ops;
    efac_pool tx_ops;
    efac_streams streams;
    bool cma_job_taken[EFAC_SHM_JOBS];
    uint32_t cma_jobs_started;
} efac_tag_state;

#endif
