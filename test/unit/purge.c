/* SPDX-License-Identifier: BSD-3-Clause */
/* The retransmit queue alone: what a purge hands back, and in what order things happen. */
#include "test/unit/rails.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <string.h>

#define ROOM 100

/* `story` has "TAG:BYTES" for each callback and "flush:BYTES" for each flush, with the bytes kept.
 */
static struct {
    efac_rtx_queue rtx;
    efac_blocks blocks;
    uint32_t sequence;
    bool replays;
    char story[4096];
} the;

static void start_at(uint32_t sequence)
{
    efac_blocks_clear(&the.blocks);
    memset(&the, 0, sizeof the);
    efac_rtx_init(&the.rtx, &the.blocks);
    the.rtx.acknowledged = the.sequence = sequence;
}

static void tell(const char *what)
{
    size_t used = strlen(the.story);
    snprintf(the.story + used, sizeof the.story - used, "%s%s:%zu", used ? " " : "", what,
             rtx_bytes(&the.rtx));
}

static void expect_story(const char *story)
{
    assert_string_equal(the.story, story);
    the.story[0] = '\0';
}

/* A posted message whose tag is also its pattern. Past ROOM it is a EAGER_FIRST with DATA packets.
 */
static efac_rtx_entry *send_on(uint8_t path, int32_t tag, size_t size)
{
    size_t fixed = size > ROOM ? sizeof(efac_eager_first) : 0;
    efac_rtx_entry *entry = efac_rtx_entry_new(&the.rtx, EFAC_RTX_PACKETS, fixed + size);
    entry->header = (efac_header){.kind = fixed ? EFAC_PACKET_EAGER_FIRST : EFAC_PACKET_EAGER,
                                  .sequence = the.sequence,
                                  .envelope.tag = tag};
    entry->path = path;
    entry->requests = entry->posted = (uint32_t)efac_divide_up(entry->size, ROOM);
    pattern_fill(entry->body + fixed, size, (uint32_t)tag);
    the.sequence += entry->requests;
    efac_rtx_append(&the.rtx, entry);
    return entry;
}

static void flushed(void *context, int status)
{
    (void)context;
    assert_true(status == 0 || status == -FI_ECANCELED);
    tell(status ? "cancelled" : "flush");
}

static void flush(void)
{
    efac_rtx_flush(&the.rtx, flushed, NULL);
}

static efac_rtx_entry *report(void *context, const efac_purged *purged)
{
    (void)context;
    char what[32];
    const char *doubt = purged->outcome == EFAC_OUTCOME_UNKNOWN ? "?" : "";
    if (purged->flags == FI_TAGGED) {
        size_t fixed = purged->entry->size > ROOM ? sizeof(efac_eager_first) : 0;
        assert_int_equal(purged->payload.size, purged->entry->size - fixed);
        assert_pattern(purged->payload.bytes, purged->payload.size, (uint32_t)purged->id);
        snprintf(what, sizeof what, "%d%s", purged->id, doubt);
    } else {
        assert_int_equal(purged->flags, FI_RMA);
        snprintf(what, sizeof what, "rma%s", doubt);
    }
    tell(what);
    return the.replays ? efac_rtx_entry_copy(&the.rtx, purged->entry) : NULL;
}

static void purge(uint8_t path, const efac_sack *sack)
{
    efac_rtx_purge(&the.rtx, path, sack, report, NULL);
}

/* `has` shows the packets from `received` on, with '+' for each that arrived. */
static efac_sack sack_of(uint32_t received, const char *has)
{
    efac_sack sack = {.received = received};
    for (uint32_t i = 0; has[i]; i++) {
        if (has[i] == '+') {
            efac_sack_add(&sack, received + i);
        }
    }
    return sack;
}

static void expect_empty(void)
{
    assert_true(efac_list_empty(&the.rtx.entries));
    assert_true(efac_rtx_is_posted(&the.rtx));
    assert_int_equal(rtx_bytes(&the.rtx), 0);
}

TEST(the_callback_comes_first_then_the_release_then_the_flushes)
{
    start_at(0);
    send_on(0, 1, 10);
    flush();
    flush();
    send_on(0, 2, 992);
    send_on(0, 3, 30);
    flush();
    efac_sack nothing = sack_of(0, "");
    purge(0, &nothing);
    expect_story("1:1040 cancelled:1030 cancelled:1030 2:1030 3:30 cancelled:0");
    expect_empty();
}

TEST(only_the_holes_are_reported)
{
    start_at(0);
    for (int32_t tag = 0; tag < 8; tag++) {
        send_on(0, tag, 1);
    }
    efac_sack sack = sack_of(2, "-++-+-");
    purge(0, &sack);
    expect_story("2:6 5:3 7:1");
    expect_empty();
}

TEST(a_large_message_is_undelivered_if_any_packet_of_it_is)
{
    static const char *const holes[] = {"-+++++", "+-++++", "++-+++"};
    for (size_t i = 0; i < EFAC_COUNT_OF(holes); i++) {
        start_at(0);
        send_on(0, 1, 292);
        send_on(0, 2, 292);
        efac_sack sack = sack_of(0, holes[i]);
        purge(0, &sack);
        expect_story("1:600");
        expect_empty();
    }
}

TEST(a_sack_makes_up_for_lost_acknowledgements)
{
    start_at(0);
    send_on(0, 1, 10);
    send_on(0, 2, 500);
    flush();
    efac_sack sack = sack_of(the.sequence, "");
    purge(0, &sack);
    expect_story("flush:0");
    expect_empty();
}

TEST(an_acknowledgement_releases_whole_operations_and_an_old_one_nothing)
{
    start_at(0);
    send_on(0, 1, 10);
    flush();
    send_on(1, 2, 292);
    flush();
    assert_true(efac_rtx_acknowledge(&the.rtx, 3));
    expect_story("flush:300");
    assert_false(efac_rtx_acknowledge(&the.rtx, 2));
    assert_false(efac_rtx_acknowledge(&the.rtx, 3));
    assert_true(efac_rtx_acknowledge(&the.rtx, 4));
    expect_story("flush:0");
    flush();
    expect_story("flush:0");
    expect_empty();
}

TEST(without_a_sack_what_was_posted_is_unknown)
{
    start_at(0);
    send_on(0, 1, 10);
    send_on(1, 2, 10);
    send_on(0, 3, 292)->posted = 2;
    send_on(EFAC_NO_PATH, 4, 10)->posted = 0;
    purge(EFAC_NO_PATH, NULL);
    expect_story("1?:330 2?:320 3:310 4:10");
    expect_empty();
}

TEST(no_sack_speaks_for_an_rdma)
{
    start_at(0);
    send_on(0, 1, 10);
    efac_rtx_entry *write = efac_rtx_entry_new(&the.rtx, EFAC_RTX_RDMA, 0);
    write->path = 0;
    write->posted = 1;
    efac_rtx_append(&the.rtx, write);
    flush();
    send_on(0, 2, 10);
    efac_rtx_acknowledge(&the.rtx, 2);
    expect_story("");
    efac_sack sack = sack_of(2, "");
    purge(0, &sack);
    expect_story("rma?:0 cancelled:0");
    expect_empty();
}

TEST(a_flush_waits_for_the_other_path)
{
    start_at(0);
    send_on(0, 1, 10);
    flush();
    send_on(1, 2, 10);
    send_on(0, 3, 10);
    flush();
    efac_sack sack = sack_of(1, "-+");
    purge(0, &sack);
    expect_story("flush:20");
    efac_rtx_acknowledge(&the.rtx, 3);
    expect_story("flush:0");
    expect_empty();
}

TEST(a_replay_keeps_its_place_and_holds_the_flush_behind_it)
{
    start_at(0);
    the.replays = true;
    send_on(0, 1, 10);
    flush();
    send_on(1, 2, 10);
    send_on(0, 3, 10);
    efac_sack sack = sack_of(0, "-+-");
    purge(0, &sack);
    expect_story("1:30 3:30");
    const efac_rtx_entry *next = efac_rtx_entry_at(the.rtx.unposted);
    assert_int_equal(next->header.envelope.tag, 1);
    assert_int_equal(next->posted, 0);
    assert_int_equal(next->path, EFAC_NO_PATH);
    efac_rtx_acknowledge(&the.rtx, 1);
    expect_story("flush:20");
    efac_rtx_acknowledge(&the.rtx, 3);
    expect_empty();
}

TEST(sequence_numbers_wrap_around)
{
    for (uint32_t before = 0; before <= 8; before++) {
        uint32_t first = 0U - before;
        start_at(first);
        send_on(0, 1, 10);
        flush();
        send_on(0, 2, 292);
        send_on(0, 3, 292);
        send_on(0, 4, 10);
        assert_true(efac_rtx_acknowledge(&the.rtx, first + 1));
        assert_true(efac_rtx_may_post(&the.rtx, first + EFAC_SACK_PACKETS));
        assert_false(efac_rtx_may_post(&the.rtx, first + EFAC_SACK_PACKETS + 1));
        efac_sack sack = sack_of(first + 2, "-++++-");
        purge(0, &sack);
        expect_story("flush:610 2:610 4:10");
        expect_empty();
    }
}

TEST(a_sack_says_nothing_of_packets_beyond_its_bitmap)
{
    efac_sack sack = {.received = UINT32_MAX - 5};
    efac_sack_add(&sack, sack.received + EFAC_SACK_PACKETS - 1);
    efac_sack_add(&sack, sack.received + EFAC_SACK_PACKETS);
    assert_true(efac_sack_has(&sack, sack.received - 1));
    assert_false(efac_sack_has(&sack, sack.received));
    assert_true(efac_sack_has(&sack, sack.received + EFAC_SACK_PACKETS - 1));
    assert_false(efac_sack_has(&sack, sack.received + EFAC_SACK_PACKETS));
}

SUITE("purge", cmocka_unit_test(the_callback_comes_first_then_the_release_then_the_flushes),
      cmocka_unit_test(only_the_holes_are_reported),
      cmocka_unit_test(a_large_message_is_undelivered_if_any_packet_of_it_is),
      cmocka_unit_test(a_sack_makes_up_for_lost_acknowledgements),
      cmocka_unit_test(an_acknowledgement_releases_whole_operations_and_an_old_one_nothing),
      cmocka_unit_test(without_a_sack_what_was_posted_is_unknown),
      cmocka_unit_test(no_sack_speaks_for_an_rdma),
      cmocka_unit_test(a_flush_waits_for_the_other_path),
      cmocka_unit_test(a_replay_keeps_its_place_and_holds_the_flush_behind_it),
      cmocka_unit_test(sequence_numbers_wrap_around),
      cmocka_unit_test(a_sack_says_nothing_of_packets_beyond_its_bitmap))
