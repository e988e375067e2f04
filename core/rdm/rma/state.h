/* SPDX-License-Identifier: BSD-3-Clause */
/* rma/: one-sided operations. */
#ifndef EFAC_RDM_RMA_STATE_H
#define EFAC_RDM_RMA_STATE_H

#include "core/util/id_table.h"
#include "core/util/pool.h"

#define EFAC_CREDIT_BITS 12

typedef struct efac_rma_peer {
    uint16_t credits : EFAC_CREDIT_BITS;           /* for our unsolicited writedata to the peer */
    uint16_t credit_state : 16 - EFAC_CREDIT_BITS; /* see credits.c */
} efac_rma_peer;

typedef struct efac_rma_state {
    efac_pool ops;
    efac_pool region_pool;
    efac_id_table regions;
    uint32_t next_region;
    uint32_t next_id;
    uint32_t credits_out; /* granted to peers, and not yet seen used */
} efac_rma_state;

#endif
