/* SPDX-License-Identifier: BSD-3-Clause */
/* core/shm/cma.c itself: two jobs in one slot, with a word standing for each piece of the buffer.
 */
#include "core/shm/cma.h"
#include "test/interleavings/atomics.h"

#include <stdio.h>
#include <sys/uio.h>

#define JOBS 2
#define PIECES 3

typedef ssize_t fake_copy(pid_t, const struct iovec *local, unsigned long,
                          const struct iovec *remote, unsigned long, unsigned long);
static fake_copy read_from_sender, write_to_receiver;

#define process_vm_readv read_from_sender
#define process_vm_writev write_to_receiver
#include "core/shm/cma.c" /* NOLINT(bugprone-suspicious-include) */

#define SIZE (PIECES * PIECE_SIZE_MAX)
#define GARBAGE 99

static efac_shm_segment segment;
static efac_shm_writer peer = {.segment = &segment};
static uint8_t buffer[SIZE];
static uint64_t assist; /* stands for the packet, but orders nothing */
static uint64_t serial; /* of the running thread's job, and that job's data */
static bool writes_fail;

static ssize_t fill(const struct iovec *span, uint64_t value)
{
    for (size_t done = 0; done < span->iov_len; done += PIECE_SIZE_MAX) {
        explored_store((uint8_t *)span->iov_base + done, value, memory_order_relaxed);
    }
    return (ssize_t)span->iov_len;
}

static ssize_t read_from_sender(pid_t pid, const struct iovec *local, unsigned long local_count,
                                const struct iovec *remote, unsigned long remote_count,
                                unsigned long flags)
{
    (void)pid, (void)local_count, (void)remote, (void)remote_count, (void)flags;
    return fill(local, serial);
}

static ssize_t write_to_receiver(pid_t pid, const struct iovec *local, unsigned long local_count,
                                 const struct iovec *remote, unsigned long remote_count,
                                 unsigned long flags)
{
    (void)pid, (void)local, (void)local_count, (void)remote_count, (void)flags;
    ssize_t size = fill(remote, writes_fail ? GARBAGE : serial);
    return writes_fail ? -1 : size;
}

static void receive(efac_cma_span span)
{
    efac_cma_job job;
    efac_cma_job_start(&job, &segment.jobs[0], (uint32_t)serial, SIZE);
    explored_store(&assist, serial, memory_order_relaxed);
    efac_cma_outcome outcome = efac_cma_job_advance(&job, &peer, span, &(uint64_t){0});
    if (outcome == EFAC_CMA_PENDING) {
        explored_spin();
    }
    explored_require(outcome == EFAC_CMA_DONE, "a job that failed");
    for (size_t offset = 0; offset < SIZE; offset += PIECE_SIZE_MAX) {
        explored_require(explored_plain_read(&buffer[offset]) == serial, "wrong data");
    }
}

/* The sender may come to a job at any time, even after the slot has passed to the next. */
static void help(efac_cma_span span)
{
    if (explored_load(&assist, memory_order_relaxed) < serial) {
        explored_spin();
    }
    efac_cma_job_help(&peer, 0, (uint32_t)serial, span, &(uint64_t){0});
}

static void run_thread(unsigned index)
{
    for (serial = 1; serial <= JOBS; serial++) {
        (index == 0 ? receive : help)((efac_cma_span){buffer, (uintptr_t)buffer, SIZE});
    }
}

int main(int argc, char **argv)
{
    writes_fail = argc == 2 && strcmp(argv[1], "refused") == 0;
    if (argc != 2 || !(writes_fail || strcmp(argv[1], "helped") == 0)) {
        fputs("Usage: [RELAX=FUNCTION] cma helped|refused\n", stderr);
        return 2;
    }
    return explored_report(explore(run_thread, 2));
}
