/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/unit/operation.h"

#define FILLER 0xee
/* The device and CMA write unseen by sanitizers. */
#define MARGIN 64

/* A send's buffer is the caller's again, so whoever reads it later gets the wrong data. */
static void complete(efac_request *request)
{
    operation *completed = EFAC_CONTAINER(request, operation, request);
    assert_false(completed->done);
    completed->done = true;
    if (completed->is_send) {
        memset(completed->bytes, FILLER, completed->shape.size);
    }
}

size_t operation_pack(void *packer, void *to, size_t size)
{
    operation *send = packer;
    size_t left = send->shape.size - send->packed;
    size = size >= left ? left : size - size % send->shape.element;
    memcpy(to, send->bytes + send->packed, size);
    send->packed += size;
    return size;
}

size_t operation_unpack(void *packer, const void *from, size_t size, bool last)
{
    operation *receive = packer;
    REQUIRE(size <= receive->shape.size - receive->packed);
    REQUIRE(receive->packed % receive->shape.element == 0);
    size -= last ? 0 : size % receive->shape.element;
    memcpy(receive->bytes + receive->packed, from, size);
    receive->packed += size;
    return size;
}

operation *prepare_receive(const node *from, message shape)
{
    operation *made = fixture_alloc(sizeof *made);
    made->shape = shape;
    made->rank = from ? from->rank : EFAC_ANY_RANK;
    made->bytes = memset(fixture_alloc(shape.size + MARGIN), FILLER, shape.size + MARGIN);
    made->request = (efac_request){.envelope = {shape.context, shape.flags, made->rank, shape.tag},
                                   .buffer = shape.element ? NULL : made->bytes,
                                   .size = shape.size,
                                   .packer = shape.element ? made : NULL,
                                   .complete = complete,
                                   .memory = (uint8_t)shape.memory};
    return made;
}

operation *prepare_send(const node *from, message shape)
{
    static uint32_t serial;
    operation *send = prepare_receive(from, shape);
    send->is_send = true;
    send->serial = ++serial;
    pattern_fill(send->bytes, shape.size, send->serial);
    return send;
}

operation *post_send(const node *from, const node *to, message shape)
{
    operation *send = prepare_send(from, shape);
    fi_addr_t address = address_of(from, to);
    if (!shape.element && !(shape.flags & EFAC_SEND_SYNC) &&
        efac_try_send(from->endpoint, address, send->request.envelope, send->bytes, shape.size)) {
        complete(&send->request);
    } else {
        assert_int_equal(efac_send(from->endpoint, address, &send->request), 0);
    }
    return send;
}

operation *post_receive(const node *at, const node *from, message shape)
{
    operation *receive = prepare_receive(from, shape);
    efac_receive(at->endpoint, &receive->request);
    return receive;
}

void expect_delivery(const operation *send, const operation *receive)
{
    RUN_UNTIL(send->done && receive->done);
    size_t size = efac_min(send->shape.size, receive->shape.size);
    assert_int_equal(send->request.status, 0);
    assert_int_equal(receive->request.status, size < send->shape.size ? -FI_ETRUNC : 0);
    assert_int_equal(receive->request.received, size);
    assert_int_equal(receive->request.envelope.rank, send->rank);
    assert_int_equal(receive->request.envelope.tag, send->shape.tag);
    assert_pattern(receive->bytes, size, send->serial);
    for (size_t offset = size; offset < receive->shape.size + MARGIN; offset++) {
        REQUIRE(receive->bytes[offset] == FILLER);
    }
}

void transfer(const node *from, const node *to, message shape)
{
    const operation *receive = post_receive(to, from, shape);
    expect_delivery(post_send(from, to, shape), receive);
}

void shake_hands(const node *a, const node *b)
{
    transfer(a, b, MESSAGE(.size = 0));
    transfer(b, a, MESSAGE(.size = 0));
    settle();
}

void open_pair(node **a, node **b)
{
    *a = node_open();
    *b = node_open();
    shake_hands(*a, *b);
    (*a)->endpoint->counters = (efac_counters){0};
    (*b)->endpoint->counters = (efac_counters){0};
    softefa()->reset_counts();
}
