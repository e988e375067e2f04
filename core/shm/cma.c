/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/shm/cma.h"

#include <sys/prctl.h>
#include <sys/uio.h>

enum {
    CMA_UNTRIED,
    CMA_WORKS,
    CMA_REFUSED
};

#define PIECE_ALIGNMENT (4 * EFAC_KIB)
#define PIECE_SIZE_MAX (512 * EFAC_KIB)

/* efac_shm_job.unclaimed: the serial, then the first unclaimed piece and the one past the last. */
#define PIECE_BITS 16
#define PIECE_MASK ((UINT64_C(1) << PIECE_BITS) - 1)
#define ONE_FROM_FRONT (UINT64_C(1) << PIECE_BITS)
#define SERIAL_SHIFT (2 * PIECE_BITS)

typedef ssize_t copy_call(pid_t, const struct iovec *, unsigned long, const struct iovec *,
                          unsigned long, unsigned long);

void efac_cma_allow_peers(void)
{
    /* The call fails on a kernel without Yama, which needs no such permission. */
    (void)prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
}

/* Loops, because one system call copies at most about 2 GiB. */
static bool copy_across(copy_call *call, const efac_shm_writer *peer, efac_cma_span span,
                        uint64_t *bytes_copied)
{
    for (size_t done = 0; done < span.size;) {
        struct iovec local = {span.local + done, span.size - done};
        struct iovec remote = {(void *)(uintptr_t)(span.remote + done), span.size - done};
        ssize_t copied = call(peer->segment->owner_pid, &local, 1, &remote, 1, 0);
        if (copied <= 0) {
            return false;
        }
        done += (size_t)copied;
    }
    *bytes_copied += span.size;
    return true;
}

/* Tests by reading a known value: in another PID namespace, the owner's PID is another process. */
bool efac_cma_usable(efac_shm_writer *peer)
{
    if (peer->cma_state == CMA_UNTRIED) {
        uint64_t id = 0;
        uint64_t uncounted = 0;
        efac_cma_span span = {(uint8_t *)&id, peer->segment->owner_address, sizeof id};
        bool works = efac_cma_read(peer, span, &uncounted) && id == peer->segment->owner_id;
        peer->cma_state = works ? CMA_WORKS : CMA_REFUSED;
    }
    return peer->cma_state != CMA_REFUSED;
}

bool efac_cma_read(efac_shm_writer *peer, efac_cma_span span, uint64_t *bytes_copied)
{
    return copy_across(process_vm_readv, peer, span, bytes_copied);
}

bool efac_cma_write(efac_shm_writer *peer, efac_cma_span span, uint64_t *bytes_copied)
{
    return copy_across(process_vm_writev, peer, span, bytes_copied);
}

static size_t piece_size(size_t size)
{
    size_t piece = efac_min(efac_divide_up(size, 2), PIECE_SIZE_MAX);
    return efac_align_up(efac_max(piece, efac_divide_up(size, PIECE_MASK)), PIECE_ALIGNMENT);
}

static uint32_t piece_count(size_t size)
{
    return (uint32_t)efac_divide_up(size, piece_size(size));
}

static efac_cma_span piece_of(efac_cma_span span, uint32_t piece)
{
    size_t offset = efac_min(piece * piece_size(span.size), span.size);
    size_t size = efac_min(piece_size(span.size), span.size - offset);
    return (efac_cma_span){span.local + offset, span.remote + offset, size};
}

static bool claim_piece(efac_shm_job *job, uint32_t serial, bool from_front, uint32_t *piece)
{
    uint64_t seen = atomic_load_explicit(&job->unclaimed, memory_order_acquire);
    uint64_t claimed;
    do {
        uint32_t first = (uint32_t)(seen >> PIECE_BITS & PIECE_MASK);
        uint32_t end = (uint32_t)(seen & PIECE_MASK);
        if (seen >> SERIAL_SHIFT != serial || first >= end) {
            return false;
        }
        *piece = from_front ? first : end - 1;
        claimed = from_front ? seen + ONE_FROM_FRONT : seen - 1;
    } while (!atomic_compare_exchange_weak(&job->unclaimed, &seen, claimed));
    return true;
}

void efac_cma_job_start(efac_cma_job *job, efac_shm_job *shared, uint32_t serial, size_t size)
{
    *job = (efac_cma_job){.shared = shared, .serial = serial};
    atomic_store_explicit(&shared->helper_finished, 0, memory_order_relaxed);
    atomic_store_explicit(&shared->helper_failed, false, memory_order_relaxed);
    atomic_store_explicit(&shared->unclaimed, (uint64_t)serial << SERIAL_SHIFT | piece_count(size),
                          memory_order_release);
}

efac_cma_outcome efac_cma_job_advance(efac_cma_job *job, efac_shm_writer *sender,
                                      efac_cma_span span, uint64_t *bytes_copied)
{
    uint32_t piece;
    while (claim_piece(job->shared, job->serial, true, &piece)) {
        job->own_pieces++;
        job->failed = job->failed || !efac_cma_read(sender, piece_of(span, piece), bytes_copied);
    }
    uint32_t helped = atomic_load_explicit(&job->shared->helper_finished, memory_order_acquire);
    if (job->own_pieces + helped < piece_count(span.size)) {
        return EFAC_CMA_PENDING;
    }
    if (!job->failed && atomic_load_explicit(&job->shared->helper_failed, memory_order_relaxed)) {
        job->failed = !efac_cma_read(sender, span, bytes_copied);
    }
    return job->failed ? EFAC_CMA_FAILED : EFAC_CMA_DONE;
}

void efac_cma_job_help(efac_shm_writer *receiver, unsigned slot, uint32_t serial,
                       efac_cma_span span, uint64_t *bytes_copied)
{
    efac_shm_job *job = &receiver->segment->jobs[slot];
    uint32_t piece;
    bool copied = true;
    while (copied && claim_piece(job, serial, false, &piece)) {
        copied = efac_cma_write(receiver, piece_of(span, piece), bytes_copied);
        if (!copied) {
            atomic_store_explicit(&job->helper_failed, true, memory_order_relaxed);
        }
        atomic_fetch_add_explicit(&job->helper_finished, 1, memory_order_release);
    }
}
