/* SPDX-License-Identifier: BSD-3-Clause */
/* Copy jobs. Both ends are this process, which cross-memory attach allows. */
#include "test/unit/fixture.h"

#include "core/shm/cma.h"

#define SIZE (2 * EFAC_MIB + 123)

enum {
    SLOT = 3,
    SERIAL = 7,
    PATTERN = 1
};

typedef struct copy {
    efac_shm_writer peer; /* each end's way to the other */
    efac_cma_job job;
    efac_cma_span in;  /* as the receiver sees it */
    efac_cma_span out; /* as the sender does */
    uint64_t by_receiver;
    uint64_t by_sender;
} copy;

static copy *start_copy(size_t size)
{
    copy *started = fixture_alloc(sizeof *started);
    uint8_t *source = fixture_alloc(size + 1);
    uint8_t *target = fixture_alloc(size + 1);
    pattern_fill(source, size, PATTERN);
    source[size] = 1;
    started->in = (efac_cma_span){target, (uintptr_t)source, size};
    started->out = (efac_cma_span){source, (uintptr_t)target, size};
    efac_shm_segment *segment = node_open()->endpoint->inbox;
    efac_shm_writer_init(&started->peer, segment);
    efac_cma_job_start(&started->job, &segment->jobs[SLOT], SERIAL, size);
    return started;
}

static efac_cma_outcome advance(copy *self)
{
    return efac_cma_job_advance(&self->job, &self->peer, self->in, &self->by_receiver);
}

static void help(copy *self, uint32_t serial)
{
    efac_cma_job_help(&self->peer, SLOT, serial, self->out, &self->by_sender);
}

static void expect_done(copy *self)
{
    assert_int_equal(advance(self), EFAC_CMA_DONE);
    assert_pattern(self->in.local, self->in.size, PATTERN);
    assert_int_equal(self->in.local[self->in.size], 0);
    assert_int_equal(self->by_receiver + self->by_sender, self->in.size);
}

TEST(either_end_can_copy_it_all)
{
    const size_t sizes[] = {1, 4096, 4097, 32 * EFAC_KIB + 1, EFAC_MIB, SIZE};
    for (size_t i = 0; i < EFAC_COUNT_OF(sizes); i++) {
        copy *alone = start_copy(sizes[i]);
        expect_done(alone);
        copy *helped = start_copy(sizes[i]);
        help(helped, SERIAL);
        expect_done(helped);
        assert_int_equal(helped->by_receiver, 0);
    }
}

/* Plays a sender that has claimed the last piece and is slow to copy it. */
TEST(receiver_waits_for_a_piece_that_the_sender_claimed)
{
    copy *self = start_copy(SIZE);
    self->job.shared->unclaimed--;
    assert_int_equal(advance(self), EFAC_CMA_PENDING);
    assert_int_equal(advance(self), EFAC_CMA_PENDING);
    assert_in_range(self->by_receiver, 1, SIZE - 1);
    self->by_sender = SIZE - self->by_receiver;
    memcpy(self->in.local + self->by_receiver, self->out.local + self->by_receiver,
           self->by_sender);
    self->job.shared->helper_finished++;
    expect_done(self);
}

static void *help_on_a_thread(void *self)
{
    help(self, SERIAL);
    return NULL;
}

static void restart_copy(copy *self)
{
    memset(self->in.local, 0, self->in.size);
    self->by_receiver = self->by_sender = 0;
    efac_cma_job_start(&self->job, self->job.shared, SERIAL, self->in.size);
}

/* A round counts only if the scheduler let both ends copy. */
TEST(both_ends_at_once_copy_each_byte_once)
{
    copy *self = start_copy(4 * SIZE);
    for (int shared_rounds = 0; shared_rounds < 4; restart_copy(self)) {
        pthread_t sender;
        assert_int_equal(pthread_create(&sender, NULL, help_on_a_thread, self), 0);
        advance(self);
        pthread_join(sender, NULL);
        expect_done(self);
        shared_rounds += self->by_receiver > 0 && self->by_sender > 0;
    }
}

TEST(late_sender_copies_nothing)
{
    copy *self = start_copy(SIZE);
    help(self, SERIAL - 1);
    expect_done(self);
    help(self, SERIAL);
    assert_int_equal(self->by_sender, 0);
}

TEST(receiver_makes_up_for_a_sender_that_fails)
{
    copy *self = start_copy(SIZE);
    self->out.remote = 0;
    help(self, SERIAL);
    assert_int_equal(advance(self), EFAC_CMA_DONE);
    assert_pattern(self->in.local, SIZE, PATTERN);
}

TEST(unreadable_source_fails_the_job)
{
    copy *self = start_copy(SIZE);
    self->in.remote = 0;
    assert_int_equal(advance(self), EFAC_CMA_FAILED);
    assert_int_equal(self->by_receiver, 0);
}

/* As in another pid namespace, where the owner's address holds something else. */
TEST(peer_that_cannot_prove_its_pid_is_refused)
{
    static const uint64_t something_else = 0;
    efac_shm_writer honest = start_copy(1)->peer;
    efac_shm_writer mistaken = honest;
    assert_true(efac_cma_usable(&honest));
    mistaken.segment->owner_address = (uintptr_t)&something_else;
    assert_false(efac_cma_usable(&mistaken));
}

SUITE("cma", ON_SHM(either_end_can_copy_it_all),
      ON_SHM(receiver_waits_for_a_piece_that_the_sender_claimed),
      ON_SHM(both_ends_at_once_copy_each_byte_once), ON_SHM(late_sender_copies_nothing),
      ON_SHM(receiver_makes_up_for_a_sender_that_fails), ON_SHM(unreadable_source_fails_the_job),
      ON_SHM(peer_that_cannot_prove_its_pid_is_refused))
