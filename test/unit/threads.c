/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Many threads on two endpoints, with a helper thread each. The only synchronisation is the core's
 * and a flag for each request, so that ThreadSanitizer sees any that is missing.
 */
#include "test/unit/one_sided.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#define PAIRS 4
#define ROUNDS 40
#define LARGEST (160 * EFAC_KIB)

typedef struct awaited {
    efac_rma rma;
    atomic_bool done;
} awaited;

typedef struct worker {
    pthread_t thread;
    int32_t number; /* its tag, and its twin's on the other node */
    const node *at;
    const node *other;
    efac_key sum_key;
    uint8_t *out;
    uint8_t *in;
    uint8_t *remote;
} worker;

static const size_t sizes[] = {8, 3000, 40000, LARGEST};

static void complete(efac_request *request)
{
    REQUIRE(!atomic_exchange(&EFAC_CONTAINER(request, awaited, rma.request)->done, true));
}

static efac_request *prepare(awaited *made, efac_envelope envelope, void *buffer, size_t size)
{
    *made = (awaited){0};
    made->rma.request =
        (efac_request){.envelope = envelope, .buffer = buffer, .size = size, .complete = complete};
    return &made->rma.request;
}

static void take_a_turn(const worker *self)
{
    efac_progress(self->at->endpoint);
    sched_yield();
}

static int await(const worker *self, awaited *started)
{
    while (!atomic_load(&started->done)) {
        take_a_turn(self);
    }
    return started->rma.request.status;
}

static void exchange(const worker *self, size_t size, uint32_t serial, uint64_t *seed)
{
    efac_endpoint *endpoint = self->at->endpoint;
    uint32_t context = random_below(seed, 2) ? 0 : 1 + (uint32_t)self->number;
    uint32_t flags = random_below(seed, 2) ? EFAC_SEND_SYNC : EFAC_SEND_MAY_HOLD;
    efac_envelope to = {context, flags, self->at->rank, self->number};
    efac_envelope from = {context, 0, EFAC_ANY_RANK, self->number};
    fi_addr_t address = address_of(self->at, self->other);
    awaited send;
    awaited receive;
    pattern_fill(self->out, size, serial);
    prepare(&send, to, self->out, size);
    if (flags != EFAC_SEND_SYNC && efac_try_send(endpoint, address, to, self->out, size)) {
        complete(&send.rma.request);
    } else {
        REQUIRE(efac_send(endpoint, address, &send.rma.request) == 0);
    }
    efac_receive(endpoint, prepare(&receive, from, self->in, size));
    if (random_below(seed, 2) && efac_cancel_receive(endpoint, &receive.rma.request)) {
        efac_probe_result found;
        efac_message *claimed;
        REQUIRE(await(self, &receive) == -FI_ECANCELED);
        while (!efac_probe(endpoint, from, &found, &claimed)) {
            take_a_turn(self);
        }
        efac_receive_claimed(endpoint, claimed, prepare(&receive, from, self->in, size));
    }
    REQUIRE(await(self, &receive) == 0 && receive.rma.request.received == size);
    assert_pattern(self->in, size, serial);
    REQUIRE(await(self, &send) == 0);
    efac_release_context(endpoint, context);
}

static void operate(const worker *self, efac_rma_operation what, efac_key key, void *buffer,
                    size_t size)
{
    awaited started;
    prepare(&started, (efac_envelope){0}, buffer, size);
    started.rma.operation = what;
    started.rma.key = key;
    started.rma.address = key.base;
    started.rma.operand = 1;
    fi_addr_t target = address_of(self->at, self->other);
    REQUIRE(efac_rma_start(self->at->endpoint, target, &started.rma) == 0);
    REQUIRE(await(self, &started) == 0);
}

static void put_and_get(const worker *self, size_t size, uint32_t serial)
{
    efac_key key;
    REQUIRE(efac_register(self->other->endpoint, self->remote, size, ALL_ACCESS, &key) == 0);
    pattern_fill(self->out, size, serial);
    operate(self, EFAC_PUT, key, self->out, size);
    operate(self, EFAC_GET, key, self->in, size);
    assert_pattern(self->in, size, serial);
    efac_deregister(self->other->endpoint, &key);
}

static void *work(void *argument)
{
    const worker *self = argument;
    uint64_t seed = (uint64_t)self->number;
    for (uint32_t round = 0; round < ROUNDS; round++) {
        size_t size = sizes[random_below(&seed, EFAC_COUNT_OF(sizes))];
        uint32_t serial = 2 * (round * PAIRS + (uint32_t)self->number);
        exchange(self, size, serial, &seed);
        put_and_get(self, size, serial + 1);
        operate(self, EFAC_ATOMIC_ADD, self->sum_key, NULL, sizeof(uint64_t));
        efac_memory_released(self->at->endpoint, self->out, LARGEST);
    }
    return NULL;
}

static void start_workers(worker *workers, const node *at, const window *sum)
{
    for (int32_t i = 0; i < PAIRS; i++) {
        workers[i] = (worker){.number = i,
                              .at = at,
                              .other = sum->target,
                              .sum_key = sum->key,
                              .out = fixture_alloc(LARGEST),
                              .in = fixture_alloc(LARGEST),
                              .remote = fixture_alloc(LARGEST)};
        REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
}

TEST(every_call_at_once)
{
    fixture.config.threaded = true;
    window sums[2];
    sums[0] = open_window(sizeof(uint64_t));
    sums[1] = window_between(sums[0].target, sums[0].origin, sizeof(uint64_t), ALL_ACCESS);
    softefa()->set_knobs((struct softefa_knobs){.disorder = true, .seed = 1, .rnr_percent = 2});

    worker workers[2][PAIRS];

    for (size_t side = 0; side < 2; side++) {
        node_keep_registrations(sums[side].origin);
    }
    for (size_t side = 0; side < 2; side++) {
        REQUIRE(efac_start_helper(sums[side].origin->endpoint, true) == 0);
        start_workers(workers[side], sums[side].origin, &sums[side]);
    }
    for (size_t i = 0; i < PAIRS; i++) {
        pthread_join(workers[0][i].thread, NULL);
        pthread_join(workers[1][i].thread, NULL);
    }
    efac_stop_helper(sums[0].origin->endpoint);
    efac_stop_helper(sums[1].origin->endpoint);
    for (size_t side = 0; side < 2; side++) {
        const efac_counters *counters = sums[side].origin->counters;
        assert_int_equal(*(const uint64_t *)sums[side].bytes, PAIRS * ROUNDS);
        assert_int_equal(fixture.config.shm ? counters->shm_recvs : counters->srd_recvs,
                         PAIRS * ROUNDS);
    }
}

SUITE("threads", VIA(every_call_at_once, "cma"), VIA(every_call_at_once, "shm"),
      VIA(every_call_at_once, "c5n"), VIA(every_call_at_once, "p5en"))
