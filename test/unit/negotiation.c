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
        assert_int_equal(terms.cq_data_size, 4);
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

static void expect_terms(const struct row *row)
{
    window in = open_window(8);
    efac_info info;
    efac_query(in.target->endpoint, &info);
    bool writes = row->rma && route_writes();
    assert_non_null(info.device);
    assert_int_equal(info.cq_data_size, 4);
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
    }
    assert_int_equal(softefa()->counts(NULL).flag_mismatches, 0);
}

SUITE("negotiation", cmocka_unit_test(each_row_as_a_function),
      VIA_DEVICES(each_row_of_this_device_through_open),
      VIA(ends_that_disagree_announce_their_writes, "p5en"))
