/*
 * Counts the registrations that one rank, the hub, makes in each round of a pairwise all-to-all of
 * large blocks, and fails if any round but the second makes one. Each peer is a real endpoint. The
 * device cannot hold them all, so each lives only for its exchange, and is opened anew each round.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/efacore.h"
#include "perf/counting.h"
#include "perf/endpoints.h"
#include "test/softefa/softefa.h"

#define BLOCK (128 * EFAC_KIB) /* the smallest message that moves by RDMA */
#define WORDS (BLOCK / sizeof(uint64_t))

enum {
    ROUNDS = 3,
    RANKS_PER_HOST = 100,
    PEER_QUEUE_DEPTH = 32,
    TURNS_MAX = 1000
};

typedef uint64_t block[WORDS];

struct hub {
    efac_endpoint *endpoint;
    int peers;
    block *out;
    block *in;
};

static int unfinished;

/* The blocks outlast the endpoints, so their watch has nothing to report. */
static bool watch_works(void)
{
    return true;
}

static const char *watch_add(uintptr_t start, uintptr_t end)
{
    (void)start;
    (void)end;
    return NULL;
}

static void watch_catch_up(uintptr_t start, uintptr_t end)
{
    (void)start;
    (void)end;
}

static efac_endpoint *open_endpoint(const char *host, unsigned local_ranks, unsigned queue_limit)
{
    static const efac_page_watch watch = {watch_works, watch_add, watch_catch_up};
    efac_config config;
    efac_config_defaults(&config);
    config.expect_remote_peers = true;
    config.shm = false;
    config.local_ranks = local_ranks;
    config.queue_limit = queue_limit;
    efac_endpoint *endpoint = endpoint_open_on(host, &config);
    efac_keep_registrations(endpoint, &watch);
    return endpoint;
}

static struct hub open_hub(int peers, int ranks_per_nic)
{
    struct hub hub = {open_endpoint("hub", (unsigned)ranks_per_nic, EFAC_QUEUE_LIMIT_MAX), peers,
                      calloc((size_t)peers, BLOCK), calloc((size_t)peers, BLOCK)};
    if (!hub.out || !hub.in) {
        counting_fail("no memory for the blocks. Fix: give fewer peers.");
    }
    return hub;
}

static void complete(efac_request *request)
{
    if (request->status) {
        counting_fail("a message failed with status %d", request->status);
    }
    unfinished--;
}

static void post(efac_endpoint *from, efac_endpoint *to, uint64_t *out, uint64_t *in,
                 efac_request requests[2])
{
    fi_addr_t address = endpoint_insert(from, efac_own_address(to));
    requests[0] = (efac_request){.buffer = in, .size = BLOCK, .complete = complete};
    requests[1] = (efac_request){.buffer = out, .size = BLOCK, .complete = complete};
    unfinished += 2;
    efac_receive(to, &requests[0]);
    efac_send(from, address, &requests[1]);
}

static void stamp(uint64_t *words, uint64_t value)
{
    words[0] = words[WORDS - 1] = value;
}

static bool has_stamp(const uint64_t *words, uint64_t value)
{
    return words[0] == value && words[WORDS - 1] == value;
}

/* One step of the pairwise exchange: blocks go out in rising order, and come in falling order. */
static void exchange(const struct hub *hub, int step, uint64_t serial)
{
    static block peer_out;
    static block peer_in;
    char host[32];
    snprintf(host, sizeof host, "host%d", step / RANKS_PER_HOST);
    efac_endpoint *peer = open_endpoint(host, 1, PEER_QUEUE_DEPTH);
    /* A peer that lived on would have registered its buffers in earlier rounds. */
    efac_key keys[2];
    efac_register(peer, peer_out, BLOCK, EFAC_REMOTE_READ, &keys[0]);
    efac_register(peer, peer_in, BLOCK, EFAC_REMOTE_WRITE, &keys[1]);
    uint64_t *in = hub->in[hub->peers - 1 - step];
    efac_request requests[4];
    stamp(hub->out[step], serial);
    stamp(peer_out, ~serial);
    post(hub->endpoint, peer, hub->out[step], peer_in, requests);
    post(peer, hub->endpoint, peer_out, in, requests + 2);
    for (int turn = 0, events = 1; events || unfinished; turn++) {
        if (turn == TURNS_MAX) {
            counting_fail("%d messages never completed", unfinished);
        }
        bool moving = softefa()->step();
        events = moving + efac_progress(hub->endpoint) + efac_progress(peer);
    }
    if (!has_stamp(peer_in, serial) || !has_stamp(in, ~serial)) {
        counting_fail("the blocks of peer %d have wrong data", step);
    }
    efac_close(peer, EFAC_CLOSE_DELIVER, NULL);
}

/* Prints a line of the table, and returns the registrations, as the device counted them. */
static uint64_t run_round(const struct hub *hub, int ranks_per_nic, int round)
{
    const efac_counters *counters = efac_get_counters(hub->endpoint);
    uint64_t fallbacks = counters->rdma_fallbacks + counters->mr_first_uses;
    softefa()->reset_counts();
    for (int step = 0; step < hub->peers; step++) {
        exchange(hub, step, (uint64_t)round << 32 | (uint64_t)step);
    }
    struct softefa_counts counts = softefa()->counts("hub");
    printf("%6d %10d %6d %14" PRIu64 " %11" PRIu64 " %11" PRIu64 " %14" PRIu64 "\n", hub->peers,
           ranks_per_nic, round, counts.registrations, counts.registered_bytes / EFAC_MIB,
           counts.locked_bytes / EFAC_MIB,
           counters->rdma_fallbacks + counters->mr_first_uses - fallbacks);
    fflush(stdout);
    return counts.registrations;
}

/* Returns whether only the second round registered. */
static bool measure(int peers, int ranks_per_nic)
{
    struct hub hub = open_hub(peers, ranks_per_nic);
    uint64_t others = run_round(&hub, ranks_per_nic, 1);
    if (run_round(&hub, ranks_per_nic, 2) == 0) {
        counting_fail("nothing was registered. Fix: use a device with RDMA read.");
    }
    for (int round = 3; round <= ROUNDS; round++) {
        others += run_round(&hub, ranks_per_nic, round);
    }
    efac_close(hub.endpoint, EFAC_CLOSE_DELIVER, NULL);
    free(hub.out);
    free(hub.in);
    return others == 0;
}

int main(int argc, char **argv)
{
    static const int usual[][2] = {{600, 1}, {600, 96}, {6000, 1}, {6000, 48}, {6000, 96}};
    if ((argc != 1 && argc != 3) || !softefa()) {
        counting_fail("wrong usage. Fix: run softefa-run --no-pinning alltoall "
                      "[PEERS RANKS_PER_NIC].");
    }
    counting_stop_device();
    printf("%6s %10s %6s %14s %11s %11s %14s\n", "peers", "ranks/NIC", "round", "registrations",
           "MiB pinned", "MiB locked", "blocks copied");
    bool holds =
        argc == 1 || measure(counting_parse_positive(argv[1]), counting_parse_positive(argv[2]));
    for (size_t i = 0; argc == 1 && i < EFAC_COUNT_OF(usual); i++) {
        holds &= measure(usual[i][0], usual[i][1]);
    }
    if (!holds) {
        counting_fail(
            "a round other than the second registered memory. Fix: look at the registration "
            "cache's limits.");
    }
    return EXIT_SUCCESS;
}
