/* SPDX-License-Identifier: BSD-3-Clause */
/* A buffer below 1 MiB is registered only once it has been seen to be reused. */
#include "test/unit/operation.h"

#include "core/srd/mr_sightings.h"

#define SIZE (600 * EFAC_KIB)

static node *a, *b;
static operation *send_op, *receive_op;

static void open_with_buffers(size_t size)
{
    open_pair(&a, &b);
    node_keep_registrations(a);
    node_keep_registrations(b);
    send_op = prepare_send(a, MESSAGE(.size = size));
    receive_op = prepare_receive(a, MESSAGE(.size = size));
}

/* Moves new data between the same two buffers. Returns whether the device read any of it. */
static bool is_read(void)
{
    uint64_t reads = b->counters->rdma_reads;
    send_op->done = receive_op->done = false;
    pattern_fill(send_op->bytes, send_op->shape.size, ++send_op->serial);
    efac_receive(b->endpoint, &receive_op->request);
    assert_int_equal(efac_send(a->endpoint, address_of(a, b), &send_op->request), 0);
    expect_delivery(send_op, receive_op);
    return b->counters->rdma_reads > reads;
}

static uint64_t registrations(void)
{
    return a->counters->mr_cache_misses + b->counters->mr_cache_misses;
}

TEST(the_second_use_registers_both_buffers_for_good)
{
    open_with_buffers(SIZE);
    assert_false(is_read());
    assert_int_equal(registrations(), 0);
    assert_true(is_read());
    assert_int_equal(a->counters->head_bytes, EFAC_HEAD_SIZE_MAX);
    peer_of(a, b)->has_loan = false; /* so all of it is read */
    assert_true(is_read());
    assert_int_equal(registrations(), 2);
    assert_int_equal(a->counters->rdma_fallbacks + b->counters->rdma_fallbacks, 0);
}

TEST(new_pages_at_the_same_address_are_a_new_buffer)
{
    open_with_buffers(SIZE);
    for (int round = 0; round < 4; round++) {
        assert_false(is_read());
        efac_memory_released(a->endpoint, send_op->bytes, 1);
        efac_memory_released(b->endpoint, receive_op->bytes + SIZE - 1, 1);
    }
    assert_int_equal(registrations(), 0);
    assert_int_equal(a->counters->mr_first_uses, 4);
}

TEST(pages_that_cannot_be_watched_are_always_new)
{
    open_with_buffers(SIZE);
    fixture.unwatchable = EFAC_ALL_MEMORY;
    for (int round = 0; round < 3; round++) {
        assert_false(is_read());
    }
    assert_int_equal(registrations(), 0);
}

TEST(a_mebibyte_is_registered_at_once)
{
    open_with_buffers(EFAC_MIB);
    assert_true(is_read());
}

TEST(so_is_any_buffer_where_no_helper_would_send_the_packets)
{
    open_with_buffers(SIZE);
    efac_hold_nothing(a->endpoint);
    for (int round = 0; round < 2; round++) {
        assert_true(is_read());
    }
    assert_int_equal(a->counters->head_bytes + a->counters->streamed_bytes, 0);
}

/* The sender cannot know whether the receiver's buffer is new, and may compute by then. */
TEST(a_reused_buffer_alerts_the_helper_too)
{
    open_with_buffers(SIZE);
    assert_false(is_read());
    efac_memory_released(b->endpoint, receive_op->bytes, 1);
    atomic_store(&a->endpoint->lock.alertness, EFAC_HELPER_DOZING);
    assert_false(is_read());
    assert_int_equal(a->counters->mr_first_uses, 1);
    assert_int_equal(atomic_load(&a->endpoint->lock.alertness), EFAC_HELPER_WATCHFUL);
}

static efac_mr_range block_at(size_t number, size_t stride)
{
    return (efac_mr_range){(number + 1) * stride, (number + 1) * stride + SIZE};
}

static size_t count_found_again(size_t blocks, size_t stride)
{
    efac_mr_sightings sightings = {0};
    size_t found = 0;
    for (size_t i = 0; i < 2 * blocks; i++) {
        efac_mr_range block = block_at(i % blocks, stride);
        if (efac_mr_sightings_overlap(&sightings, block)) {
            assert_true(i >= blocks);
            found++;
        } else {
            efac_mr_sightings_add(&sightings, block);
        }
    }
    assert_in_range(sightings.count, 1, EFAC_MR_SIGHTINGS_MAX);
    efac_mr_sightings_drop(&sightings, EFAC_ALL_MEMORY);
    assert_int_equal(sightings.count, 0);
    efac_mr_sightings_clear(&sightings);
    return found;
}

TEST(long_cycles_of_buffers_are_found_again)
{
    size_t most = EFAC_MR_SIGHTINGS_MAX;
    assert_int_equal(count_found_again(most, 2 * SIZE), most);
    assert_in_range(count_found_again(2 * most, 2 * SIZE), most / 4, most);
    assert_int_equal(count_found_again(10 * most, SIZE), 10 * most);
}

SUITE("new-buffers", ON_SRD(the_second_use_registers_both_buffers_for_good),
      ON_SRD(new_pages_at_the_same_address_are_a_new_buffer),
      ON_SRD(pages_that_cannot_be_watched_are_always_new), ON_SRD(a_mebibyte_is_registered_at_once),
      ON_SRD(so_is_any_buffer_where_no_helper_would_send_the_packets),
      ON_SRD(a_reused_buffer_alerts_the_helper_too),
      cmocka_unit_test(long_cycles_of_buffers_are_found_again))
