/* SPDX-License-Identifier: BSD-3-Clause */
/* The matcher against two plain arrays. A node sends to itself, under any rank. */
#include "test/unit/operation.h"

#include "core/rdm/tag/match.h"

enum {
    STEPS = 12000,
    PHASE_STEPS = 600,
    CONTEXTS = 2,
    NONE = -1
};

typedef struct item {
    efac_request request;
    efac_envelope envelope;
    int32_t payload; /* the number of the message */
    bool done;
} item;

typedef struct reference_queue {
    item *items[STEPS];
    int count;
} reference_queue;

typedef struct model {
    node *self;
    uint64_t seed;
    uint32_t ranks;
    uint32_t tags;
    int only_shape; /* of every receive and probe, or NONE */
    reference_queue posted;
    reference_queue unexpected;
    int32_t messages;
    unsigned completions_due;
    uint8_t posted_shapes; /* for which the matcher has built an index */
    uint8_t unexpected_shapes;
    bool chained; /* the lean index has been in use */
} model;

static unsigned completions;

static bool accepts(efac_envelope pattern, efac_envelope sent)
{
    return pattern.context == sent.context &&
           (pattern.rank == EFAC_ANY_RANK || pattern.rank == sent.rank) &&
           (pattern.tag == EFAC_ANY_TAG ? sent.tag >= 0 : pattern.tag == sent.tag);
}

static int find(const reference_queue *queue, efac_envelope key, bool key_is_pattern)
{
    for (int i = 0; i < queue->count; i++) {
        efac_envelope other = queue->items[i]->envelope;
        if (key_is_pattern ? accepts(key, other) : accepts(other, key)) {
            return i;
        }
    }
    return NONE;
}

static item *take(reference_queue *queue, int position)
{
    item *taken = queue->items[position];
    memmove(&queue->items[position], &queue->items[position + 1],
            (size_t)(--queue->count - position) * sizeof(void *));
    return taken;
}

static void complete(efac_request *request)
{
    EFAC_CONTAINER(request, item, request)->done = true;
    completions++;
}

static bool draw_wildcard(model *run, int part)
{
    return run->only_shape == NONE ? random_below(&run->seed, 5) == 0 : run->only_shape & part;
}

static item *draw(model *run, bool wildcards)
{
    item *drawn = fixture_alloc(sizeof *drawn);
    efac_envelope *envelope = &drawn->envelope;
    envelope->context = random_below(&run->seed, CONTEXTS);
    envelope->rank = (int32_t)random_below(&run->seed, run->ranks);
    envelope->tag = (int32_t)random_below(&run->seed, run->tags);
    if (random_below(&run->seed, 4) == 0) {
        envelope->tag = -2 - envelope->tag;
    }
    if (wildcards && draw_wildcard(run, EFAC_SHAPE_ANY_RANK)) {
        envelope->rank = EFAC_ANY_RANK;
    }
    if (wildcards && draw_wildcard(run, EFAC_SHAPE_ANY_TAG)) {
        envelope->tag = EFAC_ANY_TAG;
    }
    drawn->request = (efac_request){.envelope = *envelope,
                                    .buffer = &drawn->payload,
                                    .size = sizeof drawn->payload,
                                    .complete = complete};
    return drawn;
}

static void expect_match(model *run, item *receive, const item *sent)
{
    run->completions_due++;
    assert_true(receive->done);
    assert_int_equal(receive->request.status, 0);
    assert_int_equal(receive->payload, sent->payload);
    assert_int_equal(receive->request.envelope.rank, sent->envelope.rank);
    assert_int_equal(receive->request.envelope.tag, sent->envelope.tag);
    assert_false(efac_cancel_receive(run->self->endpoint, &receive->request));
}

static void arrive(model *run)
{
    item *sent = draw(run, false);
    sent->payload = ++run->messages;
    run->completions_due++;
    efac_send(run->self->endpoint, address_of(run->self, run->self), &sent->request);
    RUN_UNTIL(run->self->counters->self_recvs == (uint64_t)run->messages);
    int position = find(&run->posted, sent->envelope, false);
    if (position == NONE) {
        run->unexpected.items[run->unexpected.count++] = sent;
    } else {
        expect_match(run, take(&run->posted, position), sent);
    }
}

static void post(model *run)
{
    item *receive = draw(run, true);
    efac_receive(run->self->endpoint, &receive->request);
    int position = find(&run->unexpected, receive->envelope, true);
    if (position == NONE) {
        run->posted.items[run->posted.count++] = receive;
    } else {
        expect_match(run, receive, take(&run->unexpected, position));
    }
}

static void probe(model *run, bool claim)
{
    item *receive = draw(run, true);
    int position = find(&run->unexpected, receive->envelope, true);
    efac_probe_result result;
    efac_message *claimed = NULL;
    bool found =
        efac_probe(run->self->endpoint, receive->envelope, &result, claim ? &claimed : NULL);
    REQUIRE(found == (position != NONE));
    if (!found) {
        return;
    }
    assert_int_equal(result.rank, run->unexpected.items[position]->envelope.rank);
    assert_int_equal(result.tag, run->unexpected.items[position]->envelope.tag);
    assert_int_equal(result.size, sizeof receive->payload);
    if (claim) {
        efac_receive_claimed(run->self->endpoint, claimed, &receive->request);
        expect_match(run, receive, take(&run->unexpected, position));
    }
}

static void cancel(model *run)
{
    if (run->posted.count == 0) {
        return;
    }
    item *receive = take(&run->posted, (int)random_below(&run->seed, (uint32_t)run->posted.count));
    assert_true(efac_cancel_receive(run->self->endpoint, &receive->request));
    assert_int_equal(receive->request.status, -FI_ECANCELED);
    run->completions_due++;
}

static void note_indices(model *run)
{
    const efac_match_queue *queue = efac_match_existing_queue(&run->self->endpoint->tag.matcher, 0);
    run->posted_shapes |= queue ? queue->posted_shapes : 0;
    run->unexpected_shapes |= queue ? queue->unexpected_shapes : 0;
    run->chained |= queue && queue->unexpected_chains.youngest;
}

/* Phases lean towards arrivals or posts in turn, so that each queue grows deep and shrinks. */
static void take_a_step(model *run, int step)
{
    static const uint32_t arrival_percent[] = {90, 10, 10, 50, 90};
    uint32_t choice = random_below(&run->seed, 20);
    if (choice < 2) {
        probe(run, choice == 0);
    } else if (choice == 2) {
        cancel(run);
    } else if (choice == 3) {
        efac_release_context(run->self->endpoint, random_below(&run->seed, CONTEXTS));
    } else if (random_below(&run->seed, 100) <
               arrival_percent[step / PHASE_STEPS % EFAC_COUNT_OF(arrival_percent)]) {
        arrive(run);
    } else {
        post(run);
    }
    assert_int_equal(completions, run->completions_due);
    note_indices(run);
}

static const model *run_model(uint64_t seed, uint32_t ranks, uint32_t tags, int only_shape)
{
    model *run = fixture_alloc(sizeof *run);
    run->self = node_open();
    run->seed = seed;
    run->ranks = ranks;
    run->tags = tags;
    run->only_shape = only_shape;
    completions = 0;
    for (int step = 0; step < STEPS; step++) {
        take_a_step(run, step);
    }
    return run;
}

TEST(agrees_with_the_reference)
{
    const uint32_t spreads[][2] = {{1, 2}, {3, 3}, {2, 40}, {40, 2}, {12, 12}};
    uint8_t posted_shapes = 0;
    uint8_t unexpected_shapes = 0;
    for (size_t i = 0; i < EFAC_COUNT_OF(spreads); i++) {
        fixture.config.threaded = i % 2;
        const model *run = run_model(i + 1, spreads[i][0], spreads[i][1], NONE);
        posted_shapes |= run->posted_shapes;
        unexpected_shapes |= run->unexpected_shapes;
    }
    /* The queues were deep enough for an index of each mix of wildcards, bar the one that
     * always matches the head. */
    assert_int_equal(posted_shapes & 7, 7);
    assert_int_equal(unexpected_shapes & 7, 7);
}

TEST(lean_index_agrees_with_the_reference)
{
    for (int shape = 0; shape < EFAC_SHAPES - 1; shape++) {
        const model *run = run_model((uint64_t)shape + 1, 12, 12, shape);
        assert_true(run->chained);
        assert_int_equal(run->unexpected_shapes, 1U << shape);
    }
}

static const efac_match_queue *first_queue(const node *self)
{
    return efac_match_existing_queue(&self->endpoint->tag.matcher, 0);
}

static bool finds_pattern(const node *self, int32_t rank, int32_t tag)
{
    efac_probe_result result;
    return efac_probe(self->endpoint, (efac_envelope){.rank = rank, .tag = tag}, &result, NULL);
}

TEST(search_behind_a_long_chain_turns_to_the_full_index)
{
    enum {
        RUN = 1000
    };
    node *self = node_open();
    const operation *first = post_send(self, self, MESSAGE(.size = 8));
    for (int i = 1; i < RUN; i++) {
        post_send(self, self, MESSAGE(.size = 8));
    }
    settle();
    assert_false(finds_pattern(self, self->rank, 1));
    const efac_chains *chains = &first_queue(self)->unexpected_chains;
    REQUIRE(chains->youngest);
    int32_t colliding = 1;
    while (!chains->youngest[efac_id_hash(efac_match_pattern(0, self->rank, colliding),
                                          chains->chain_count)]) {
        colliding++;
    }
    const operation *behind = post_send(self, self, MESSAGE(.size = 8, .tag = colliding));
    settle();
    expect_delivery(behind, post_receive(self, self, behind->shape));
    assert_null(chains->youngest);
    expect_delivery(first, post_receive(self, self, first->shape));
}

/* Distinct tags, taken in reverse with and without a source, between polls for other messages. */
TEST(mixed_wildcards_keep_the_index_lean)
{
    enum {
        TAGS = 3000
    };
    node *self = node_open();
    const operation *sends[TAGS];
    for (int32_t tag = 0; tag < TAGS; tag++) {
        sends[tag] = post_send(self, self, MESSAGE(.size = 8, .tag = tag));
    }
    settle();
    for (int32_t tag = TAGS - 1; tag >= 0; tag--) {
        assert_false(finds_pattern(self, self->rank + 1, EFAC_ANY_TAG));
        assert_false(finds_pattern(self, EFAC_ANY_RANK, TAGS));
        expect_delivery(sends[tag], post_receive(self, tag % 2 ? self : NULL, sends[tag]->shape));
        assert_in_range(self->endpoint->tag.matcher.index_bytes, 0, tag * sizeof(void *));
        assert_in_range(first_queue(self)->unexpected_cursors.first_steps, 0, EFAC_CURSORS * TAGS);
    }
}

TEST(context_is_kept_while_only_indexed_receives_remain)
{
    enum {
        DEPTH = 32
    };
    node *self = node_open();
    operation *receives[DEPTH];
    for (int32_t tag = 0; tag < DEPTH; tag++) {
        receives[tag] = post_receive(self, self, MESSAGE(.size = 8, .tag = tag));
    }
    transfer(self, self, MESSAGE(.tag = DEPTH));
    for (size_t i = 1; i < DEPTH; i++) {
        assert_true(efac_cancel_receive(self->endpoint, &receives[i]->request));
    }
    efac_release_context(self->endpoint, 0);
    expect_delivery(post_send(self, self, receives[0]->shape), receives[0]);
    efac_release_context(self->endpoint, 0);
    assert_null(efac_match_existing_queue(&self->endpoint->tag.matcher, 0));
}

SUITE("matching", ON_SHM(agrees_with_the_reference), ON_SHM(lean_index_agrees_with_the_reference),
      ON_SHM(search_behind_a_long_chain_turns_to_the_full_index),
      ON_SHM(mixed_wildcards_keep_the_index_lean),
      ON_SHM(context_is_kept_while_only_indexed_receives_remain))
