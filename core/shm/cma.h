/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Cross-memory attach (CMA): one copy, straight between two processes. A large message is a job cut
 * in pieces. The receiver claims pieces from the front and the sender, if it happens to be inside
 * MPI, from the back, so two cores copy at once and neither waits for the other to start.
 *
 *   PENDING, until every piece is claimed and the sender has finished its own
 *     +-- no copy failed -------------------------------------------------> DONE
 *     +-- a copy by the receiver failed ----------------------------------> FAILED
 *     +-- only a copy by the sender failed: the receiver reads it all ----> DONE or FAILED
 */
#ifndef EFAC_SHM_CMA_H
#define EFAC_SHM_CMA_H

#include "core/shm/ring.h"

typedef struct efac_cma_span {
    uint8_t *local;
    uint64_t remote;
    size_t size;
} efac_cma_span;

/* The receiver's side of a job. */
typedef struct efac_cma_job {
    efac_shm_job *shared;
    uint32_t serial; /* tells this use of the shared slot from earlier ones */
    uint32_t own_pieces;
    bool failed;
} efac_cma_job;

typedef enum efac_cma_outcome {
    EFAC_CMA_PENDING,
    EFAC_CMA_DONE,
    EFAC_CMA_FAILED, /* and nobody writes to the buffer any more */
} efac_cma_outcome;

/* Lets the user's other processes copy to and from this process where Yama would forbid it. */
void efac_cma_allow_peers(void);
/* Does CMA work with this peer? The first call tests it, and the answer is remembered. */
bool efac_cma_usable(efac_shm_writer *peer);
bool efac_cma_read(efac_shm_writer *peer, efac_cma_span span, uint64_t *bytes_copied);
bool efac_cma_write(efac_shm_writer *peer, efac_cma_span span, uint64_t *bytes_copied);

void efac_cma_job_start(efac_cma_job *job, efac_shm_job *shared, uint32_t serial, size_t size);
/* The receiver's side: copies the unclaimed pieces. Call again while the job is pending. */
efac_cma_outcome efac_cma_job_advance(efac_cma_job *job, efac_shm_writer *sender,
                                      efac_cma_span span, uint64_t *bytes_copied);
/* The sender's side: copies unclaimed pieces. Does nothing when the job is over. */
void efac_cma_job_help(efac_shm_writer *receiver, unsigned slot, uint32_t serial,
                       efac_cma_span span, uint64_t *bytes_copied);

#endif
