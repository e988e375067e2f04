/* SPDX-License-Identifier: BSD-3-Clause */
/* Polling a rail, and keeping its receive queue filled. */
#ifndef EFAC_SRD_RECEIVE_H
#define EFAC_SRD_RECEIVE_H

#include "core/srd/send.h"

unsigned efac_srd_poll_directly(efac_srd_rail *rail, efac_srd_completion *completions,
                                unsigned capacity);

/* Ends an open batch first: a batch holds the send queue's lock, which a send completion takes. */
static inline unsigned efac_srd_poll(efac_srd_rail *rail, efac_srd_completion *completions,
                                     unsigned capacity)
{
    efac_srd_ring_doorbell(rail);
    if (!rail->direct) {
        return efac_srd_cq_poll(&rail->cq, completions, capacity);
    }
    return efac_completion_ring_has_entry(&rail->cq_ring.ring)
               ? efac_srd_poll_directly(rail, completions, capacity)
               : 0;
}

/* Posts every free receive buffer. */
void efac_srd_post_receives(efac_srd_rail *rail);

/*
 * Call after each poll that found something, once its buffers are released. Reposts buffers in
 * batches, and grows the pool when one burst has used nearly all of its buffers.
 */
void efac_srd_refill(efac_srd_rail *rail, bool cq_drained);

static inline void efac_srd_release_receive(efac_srd_rail *rail, efac_srd_buffer *buffer)
{
    if (!buffer) {
        return; /* an unsolicited write */
    }
    efac_srd_buffer_put(&rail->receive_buffers, buffer);
    rail->receives_unposted++;
    rail->receives_in_burst++;
}

#endif
