/* Which receive gets which message: order, tags and wildcards. */
#include "test/mpi/message.h"

/* Mostly small, with enough slow protocols among them to invite overtaking. */
static size_t mixed_size(int i)
{
    return protocol_sizes[i % 7 < PROTOCOL_COUNT ? PROTOCOL_COUNT - 1 - i % 7 : 0];
}

typedef void poster(const struct test *test, struct batch *batch);

/* Plays the scene with every receive posted first, then with every message there first. */
static void in_both_orders(const struct test *test, poster *post_sends, poster *post_recvs)
{
    for (int sends_first = 0; sends_first <= 1; sends_first++) {
        check_set_step(sends_first ? "unexpected" : "expected");
        struct batch batch = {0};
        if (sends_first ? test->sender : test->receiver) {
            (sends_first ? post_sends : post_recvs)(test, &batch);
            signal_send(test);
        }
        if (sends_first ? test->receiver : test->sender) {
            signal_wait(test);
            (sends_first ? post_recvs : post_sends)(test, &batch);
        }
        batch_wait(&batch);
    }
}

enum {
    SCENE_MESSAGES = 70
};

static void send_on_one_tag(const struct test *test, struct batch *batch)
{
    for (int i = 0; i < SCENE_MESSAGES; i++) {
        batch_send(batch, mixed_size(i), i, peer_with_tag(test, 5));
    }
}

/* Each kind of receive matches every message, so the order of posting alone decides. */
static void recv_with_each_wildcard(const struct test *test, struct batch *batch)
{
    for (int i = 0; i < SCENE_MESSAGES; i++) {
        batch_recv_matching(batch, mixed_size(i), i, peer_with_tag(test, 5),
                            i & 1 ? MPI_ANY_SOURCE : test->peer, i & 2 ? MPI_ANY_TAG : 5);
    }
}

static void send_on_own_tags(const struct test *test, struct batch *batch)
{
    for (int i = 0; i < SCENE_MESSAGES; i++) {
        batch_send(batch, mixed_size(i), i, peer_with_tag(test, i));
    }
}

static void recv_tags_in_reverse(const struct test *test, struct batch *batch)
{
    for (int i = SCENE_MESSAGES - 1; i >= 0; i--) {
        batch_recv(batch, mixed_size(i), i, peer_with_tag(test, i));
    }
}

/* The odd tags are asked for by name; the wildcards must then get the even ones, oldest first. */
static void recv_odd_tags_then_any(const struct test *test, struct batch *batch)
{
    for (int i = 1; i < SCENE_MESSAGES; i += 2) {
        batch_recv_matching(batch, mixed_size(i), i, peer_with_tag(test, i),
                            i & 2 ? MPI_ANY_SOURCE : test->peer, i);
    }
    for (int i = 0; i < SCENE_MESSAGES; i += 2) {
        batch_recv_matching(batch, mixed_size(i), i, peer_with_tag(test, i),
                            i & 2 ? MPI_ANY_SOURCE : test->peer, MPI_ANY_TAG);
    }
}

static void order_and_wildcards(const struct test *test)
{
    in_both_orders(test, send_on_one_tag, recv_with_each_wildcard);
    in_both_orders(test, send_on_own_tags, recv_odd_tags_then_any);
    in_both_orders(test, send_on_own_tags, recv_tags_in_reverse);
}

/* Every bit of the tag alone, then the bound: a tag cut short would collide with another. */
static void whole_tag_range(const struct test *test)
{
    int *bound;
    int found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, (void *)&bound, &found);
    CHECK(found && *bound >= 32767);
    int tags[34] = {0, *bound};
    int count = 2;
    for (int64_t tag = 1; tag < *bound; tag *= 2) {
        tags[count++] = (int)tag;
    }
    for (size_t size = 0; size < PROTOCOL_COUNT; size++) {
        struct batch batch = {0};
        for (int i = 0; i < count; i++) {
            int tag = tags[test->sender ? i : count - 1 - i];
            (test->sender ? batch_send : batch_recv)(&batch, protocol_sizes[size], (uint64_t)tag,
                                                     peer_with_tag(test, tag));
        }
        batch_wait(&batch);
    }
}

/* More than any ring, queue or pool holds, and a message behind them that is wanted first. */
static void deep_unexpected_queue(const struct test *test)
{
    enum {
        DEPTH = 10000
    };
    static int values[DEPTH];
    static MPI_Request requests[DEPTH];
    if (test->sender) {
        for (int i = 0; i < DEPTH; i++) {
            values[i] = i;
            MPI_Isend(&values[i], 1, MPI_INT, test->peer, 1, MPI_COMM_WORLD, &requests[i]);
        }
        signal_send(test);
        MPI_Waitall(DEPTH, requests, MPI_STATUSES_IGNORE);
        return;
    }
    signal_wait(test);
    for (int i = 0; i < DEPTH; i++) {
        int value = -1;
        MPI_Recv(&value, 1, MPI_INT, test->peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, i);
    }
}

static void both_directions_at_once(const struct test *test)
{
    struct batch batch = {0};
    for (int i = 0; i < SCENE_MESSAGES; i++) {
        batch_send(&batch, mixed_size(i), test->rank * SCENE_MESSAGES + i, peer_with_tag(test, 1));
    }
    for (int i = 0; i < SCENE_MESSAGES; i++) {
        batch_recv(&batch, mixed_size(i), test->peer * SCENE_MESSAGES + i, peer_with_tag(test, 1));
    }
    batch_wait(&batch);
}

const struct test_case matching_cases[] = {
    {"matching/order", SCOPE_PAIR, order_and_wildcards},
    {"matching/order-self", SCOPE_SELF, order_and_wildcards},
    {"matching/tag-range", SCOPE_PAIR, whole_tag_range},
    {"matching/deep-queue", SCOPE_PAIR, deep_unexpected_queue},
    {"matching/both-directions", SCOPE_PAIR, both_directions_at_once},
    {0},
};
