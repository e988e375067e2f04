/*
 * The program of perf/peers: one endpoint, the hub, meets a crowd of peers. Each of them is a real
 * endpoint with its own QP. The device cannot hold them all, so they live one host at a time; a
 * closing endpoint sends nothing, so to the hub they have only gone quiet.
 */
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/efacore.h"
#include "perf/counting.h"
#include "perf/endpoints.h"
#include "test/softefa/softefa.h"

enum {
    WINDOW = 64,
    ROUNDS = 256,
    RANKS_PER_HOST_MAX = 256,
    TURNS_MAX = 1000,
    QUIET_POLLS = 4096,
    QUIET_POLLS_PER_PEER = 4
};

struct peer {
    efac_endpoint *endpoint;
    fi_addr_t at_hub; /* the hub's address for it */
    fi_addr_t hub;    /* its address for the hub */
    int32_t rank;
};

struct message {
    efac_request request;
    uint64_t payload;
};

static efac_endpoint *hub;
static int32_t rank_count = 1; /* the hub is rank 0 */
static int unfinished;

static efac_endpoint *open_endpoint(const char *host, bool shm, unsigned queue_limit)
{
    efac_config config;
    efac_config_defaults(&config);
    config.expect_remote_peers = true;
    config.rma = true;
    config.shm = shm;
    config.queue_limit = queue_limit;
    return endpoint_open_on(host, &config);
}

static struct peer open_peer(const char *host, bool shm, unsigned queue_limit)
{
    efac_endpoint *endpoint = open_endpoint(host, shm, queue_limit);
    return (struct peer){endpoint, endpoint_insert(hub, efac_own_address(endpoint)),
                         endpoint_insert(endpoint, efac_own_address(hub)), rank_count++};
}

/* A message carries the rank of its sender. */
static void complete(efac_request *request)
{
    if (request->status || *(uint64_t *)request->buffer != (uint64_t)request->envelope.rank) {
        counting_fail("a message of rank %d failed, or has wrong data", request->envelope.rank);
    }
    unfinished--;
}

static efac_request *prepare(struct message *message, int32_t sender, uint64_t payload)
{
    *message = (struct message){.request = {.envelope = {.rank = sender},
                                            .buffer = &message->payload,
                                            .size = sizeof message->payload,
                                            .complete = complete},
                                .payload = payload};
    unfinished++;
    return &message->request;
}

static void post_receive(efac_endpoint *endpoint, int32_t sender, struct message *message)
{
    efac_receive(endpoint, prepare(message, sender, UINT64_MAX));
}

/* As the MTL does for MPI_Isend. */
static void post_send(efac_endpoint *endpoint, int32_t sender, fi_addr_t to,
                      struct message *message)
{
    efac_request *request = prepare(message, sender, (uint64_t)sender);
    request->envelope.flags = EFAC_SEND_MAY_HOLD;
    if (efac_try_send(endpoint, to, request->envelope, request->buffer, request->size)) {
        unfinished--;
    } else {
        efac_send(endpoint, to, request);
    }
}

/* Takes turns until every request is complete and nothing more happens. */
static void settle(const struct peer *peers, int count)
{
    for (int turn = 0, events = 1; events || unfinished; turn++) {
        if (turn == TURNS_MAX) {
            counting_fail("%d messages never completed", unfinished);
        }
        counting_run_device();
        COUNTED(events = efac_progress(hub));
        for (int i = 0; i < count; i++) {
            events += efac_progress(peers[i].endpoint);
        }
    }
}

/* The hub sends `window` messages to each peer, and then gets as many from each. */
static void exchange(const struct peer *peers, int count, int window)
{
    static struct message sent[RANKS_PER_HOST_MAX];
    static struct message received[RANKS_PER_HOST_MAX];
    for (int i = 0; i < count * window; i++) {
        const struct peer *peer = &peers[i / window];
        post_receive(peer->endpoint, 0, &received[i]);
        COUNTED(post_send(hub, 0, peer->at_hub, &sent[i]));
    }
    settle(peers, count);
    for (int i = 0; i < count * window; i++) {
        const struct peer *peer = &peers[i / window];
        COUNTED(post_receive(hub, peer->rank, &received[i]));
        post_send(peer->endpoint, peer->rank, peer->hub, &sent[i]);
    }
    settle(peers, count);
}

static void measure(const char *stage, const char *link, const struct peer *peer, int window)
{
    for (int round = 0; round < ROUNDS; round++) {
        exchange(peer, 1, window);
    }
    counting_begin(true);
    for (int round = 0; round < ROUNDS; round++) {
        exchange(peer, 1, window);
    }
    char label[64];
    snprintf(label, sizeof label, "%s:%s:%s", stage, link, window > 1 ? "window" : "ping-pong");
    uint64_t each_way = (uint64_t)ROUNDS * (uint64_t)window;
    counting_end(true, label, each_way, 2 * each_way);
}

/* The allocator's figures include its own headers and padding. */
static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/*
 * Progress frees what a busy peer needed, a few peers at a time. The heap shows nothing of those
 * that the core's arena held, so each round polls enough for all.
 */
static void go_quiet(int peers)
{
    size_t before;
    do {
        before = heap_in_use();
        for (int poll = 0; poll < QUIET_POLLS + QUIET_POLLS_PER_PEER * peers; poll++) {
            efac_progress(hub);
        }
    } while (heap_in_use() < before);
}

static void report(const char *stage, const struct peer *near, const struct peer *far)
{
    measure(stage, "shm", near, WINDOW);
    measure(stage, "shm", near, 1);
    measure(stage, "device", far, WINDOW);
    measure(stage, "device", far, 1);
}

static void print_state(const char *stage)
{
    const efac_counters *counters = efac_get_counters(hub);
    efac_info info;
    efac_query(hub, &info);
    printf("state %s heap=%zu registered=%zu", stage, heap_in_use(), info.registered_bytes);
#define PRINT_COUNTER(name, help) printf(" " #name "=%" PRIu64, counters->name);
    EFAC_COUNTERS(PRINT_COUNTER)
    printf("\n");
}

static void meet_host(int number, int ranks)
{
    struct peer peers[RANKS_PER_HOST_MAX] = {0};
    char host[32];
    snprintf(host, sizeof host, "host%d", number);
    for (int i = 0; i < ranks; i++) {
        peers[i] = open_peer(host, false, EFAC_QUEUE_LIMIT_MIN);
    }
    exchange(peers, ranks, 1);
    for (int i = 0; i < ranks; i++) {
        efac_close(peers[i].endpoint, EFAC_CLOSE_DELIVER, NULL);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3 || !softefa()) {
        counting_fail("usage: softefa-run crowd HOSTS RANKS_PER_HOST. Fix: run perf/peers.");
    }
    int hosts = counting_parse_positive(argv[1]);
    int ranks = counting_parse_positive(argv[2]);
    if (ranks > RANKS_PER_HOST_MAX) {
        counting_fail("a NIC has %d QPs. Fix: give fewer ranks per host.", RANKS_PER_HOST_MAX);
    }
    counting_stop_device();
    hub = open_endpoint("hub", true, EFAC_QUEUE_LIMIT_MAX);
    struct peer near = open_peer("hub", true, EFAC_QUEUE_LIMIT_MAX);
    struct peer far = open_peer("far", false, EFAC_QUEUE_LIMIT_MAX);
    report("alone", &near, &far);
    go_quiet(0);
    print_state("before");
    for (int host = 0; host < hosts; host++) {
        meet_host(host, ranks);
    }
    print_state("busy");
    go_quiet(hosts * ranks);
    print_state("quiet");
    report("crowded", &near, &far);
    efac_close(near.endpoint, EFAC_CLOSE_DELIVER, NULL);
    efac_close(far.endpoint, EFAC_CLOSE_DELIVER, NULL);
    efac_close_report closed;
    efac_close(hub, EFAC_CLOSE_DELIVER, &closed);
    return closed.losses.count ? EXIT_FAILURE : EXIT_SUCCESS;
}
