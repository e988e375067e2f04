/* SPDX-License-Identifier: BSD-3-Clause */
/* FI_RX_CQ_DATA: each row of the table, as a function and through efac_open. */
#include "test/unit/one_sided.h"

#include "core/srd/negotiation.h"

typedef enum outcome {
    CONSUMES,
    UNSOLICITED,
    REFUSED,
    NEITHER
} outcome;

static const struct row {
    efac_rx_cq_data setting;
    bool device_has_unsolicited;
    bool rma;
    outcome outcome;
} rows[] = {
    {EFAC_RX_CQ_DATA_ON, true, true, CONSUMES},
    {EFAC_RX_CQ_DATA_ON, true, false, CONSUMES},
    {EFAC_RX_CQ_DATA_ON, false, true, CONSUMES},
    {EFAC_RX_CQ_DATA_ON, false, false, CONSUMES},
    {EFAC_RX_CQ_DATA_OFF, true, true, UNSOLICITED},
    {EFAC_RX_CQ_DATA_OFF, true, false, UNSOLICITED},
    {EFAC_RX_CQ_DATA_OFF, false, true, REFUSED},
    {EFAC_RX_CQ_DATA_OFF, false, false, NEITHER},
    {EFAC_RX_CQ_DATA_AUTO, true, true, UNSOLICITED},
    {EFAC_RX_CQ_DATA_AUTO, true, false, UNSOLICITED},
    {EFAC_RX_CQ_DATA_AUTO, false, true, CONSUMES},
    {EFAC_RX_CQ_DATA_AUTO, false, false, CONSUMES},
};

TEST(each_row_as_a_function)
{
    for (const struct row *row = rows; row < rows + EFAC_COUNT_OF(rows); row++) {
        efac_srd_hints hints = {.given = row->setting != EFAC_RX_CQ_DATA_AUTO,
                                .mode = row->setting == EFAC_RX_CQ_DATA_ON ? FI_RX_CQ_DATA : 0,
                                .rma = row->rma};
        efac_srd_terms terms;
        assert_int_equal(efac_srd_negotiate(hints, row->device_has_unsolicited, &terms),
                         row->outcome == REFUSED ? -FI_ENODATA : 0);
        assert_int_equal(terms.mode, row->outcome == CONSUMES ? FI_RX_CQ_DATA : 0);
        assert_int_equal(terms.unsolicited, row->outcome == UNSOLICITED);
        assert_int_equal(terms.rma, row->rma && row->outcome != REFUSED);
    }
}

static void expect_refusal(void)
{
    efac_endpoint *endpoint = NULL;
    efac_error error;
    assert_int_equal(efac_open(&fixture.config, &endpoint, &error), -FI_ENODATA);
    assert_null(endpoint);
    assert_non_null(strstr(error.text, "Fix: set btl_efa_rx_cq_data to auto or on"));
}

/* Each bit is set in one value and clear in another, and no two bytes of those are alike. */
static void expect_all_32_bits_of_cq_data(const window *in)
{
    static const uint32_t values[] = {0x89abcdef, 0x76543210, UINT32_MAX, 0};
    for (size_t i = 0; i < EFAC_COUNT_OF(values); i++) {
        rma *writedata = prepare_rma(in, EFAC_WRITEDATA, 0, 8);
        writedata->core.data = values[i];
        start_rma(in, writedata);
        assert_int_equal(await_writedata(in->target, NULL).data, values[i]);
        assert_int_equal(await_rma(writedata), 0);
    }
}

static void expect_terms(const struct row *row)
{
    window in = open_window(8);
    efac_info info;
    efac_query(in.target->endpoint, &info);
    bool writes = row->rma && route_writes();
    assert_non_null(info.device);
    assert_int_equal(info.rdma_write, writes);
    assert_int_equal(info.unsolicited_writes, writes && row->outcome == UNSOLICITED);
    if (!row->rma) {
        assert_int_equal(efac_rma_start(in.origin->endpoint, address_of(in.origin, in.target),
                                        &prepare_rma(&in, EFAC_PUT, 0, 8)->core),
                         -FI_EINVAL);
        return;
    }
    warm_up(&in);
    move(&in, EFAC_WRITEDATA, 0, 8);
    assert_int_equal(in.origin->counters->rdma_writedata, writes);
    assert_int_equal(in.target->counters->writedata_receives, writes && row->outcome == CONSUMES);
    expect_all_32_bits_of_cq_data(&in);
}

TEST(each_row_of_this_device_through_open)
{
    fixture.config.queue_limit = 16;
    for (const struct row *row = rows; row < rows + EFAC_COUNT_OF(rows); row++) {
        if (row->device_has_unsolicited != route_takes_unsolicited()) {
            continue;
        }
        fixture.config.rx_cq_data = row->setting;
        fixture.config.rma = row->rma;
        if (row->outcome == REFUSED) {
            expect_refusal();
        } else {
            expect_terms(row);
        }
    }
}

/* The rows above drive the queues directly wherever they can. */
TEST(cq_data_arrives_whole_through_verbs)
{
    need_writes();
    fixture.config.direct_queues = false;
    window in = open_window(8);
    warm_up(&in);
    expect_all_32_bits_of_cq_data(&in);
    assert_int_not_equal(in.origin->counters->rdma_writedata, 0);
}

TEST(ends_that_disagree_announce_their_writes)
{
    need_unsolicited();
    fixture.config.rx_cq_data = EFAC_RX_CQ_DATA_ON;
    node *on = node_open();
    fixture.config.rx_cq_data = EFAC_RX_CQ_DATA_OFF;
    node *off = node_open();
    shake_hands(on, off);
    const window windows[] = {window_between(on, off, 20000, ALL_ACCESS),
                              window_between(off, on, 20000, ALL_ACCESS)};
    set_disorder(1, 20);
    for (const window *in = windows; in < windows + EFAC_COUNT_OF(windows); in++) {
        move(in, EFAC_WRITEDATA, 0, 0);
        move(in, EFAC_WRITEDATA, 0, 8);
        move(in, EFAC_WRITEDATA, 0, 20000);
        assert_int_equal(device_counts(in->origin).writes, 3);
        assert_int_equal(in->origin->counters->rdma_writedata, 0);
        assert_int_equal(in->origin->counters->rma_in_packets, 0);
        expect_all_32_bits_of_cq_data(in);
    }
    assert_int_equal(softefa()->counts(NULL).flag_mismatches, 0);
}

SUITE("negotiation", cmocka_unit_test(each_row_as_a_function),
      VIA_DEVICES(each_row_of_this_device_through_open),
      VIA_WRITES(cq_data_arrives_whole_through_verbs),
      VIA(ends_that_disagree_announce_their_writes, "p5en"))
