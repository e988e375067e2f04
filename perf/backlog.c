/*
 * The program of perf/progress that times a backlog: one send to each of many peers, or many
 * strided sends to one. Only the sender's calls are timed. Prints ms=TIME.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/efacore.h"
#include "core/util/clock.h"
#include "perf/counting.h"
#include "perf/endpoints.h"
#include "test/softefa/softefa.h"

enum {
    SMALL = 8,
    STRIDED = 8 * EFAC_RENDEZVOUS_SIZE_MIN,
    FILLER = 0x5a
};

static efac_endpoint *sender;
static efac_endpoint *receiver;
static int unfinished;
static int64_t sender_ns;

#define TIMED(call)                 \
    do {                            \
        sender_ns -= efac_now_ns(); \
        call;                       \
        sender_ns += efac_now_ns(); \
    } while (0)

static size_t pack(void *packer, void *to, size_t size)
{
    (void)packer;
    memset(to, FILLER, size);
    return size;
}

static void complete(efac_request *request)
{
    if (request->status) {
        counting_fail("a message failed with status %d", request->status);
    }
    unfinished--;
}

static efac_endpoint *open_endpoint(const char *host, bool shm)
{
    efac_config config;
    efac_config_defaults(&config);
    config.expect_remote_peers = true;
    config.shm = shm;
    config.rendezvous_size = EFAC_RENDEZVOUS_SIZE_MIN;
    config.callbacks.pack = pack;
    return endpoint_open_on(host, &config);
}

/*
 * The device cannot hold a QP for each peer, so all have the receiver's. An incarnation's high bits
 * tell peers apart, and its low ones are the QKEY.
 */
static fi_addr_t insert_alias(uint64_t number)
{
    efac_address address = *efac_own_address(receiver);
    address.incarnation ^= number << 32;
    return endpoint_insert(sender, &address);
}

static efac_request *prepare(efac_request *request, size_t size)
{
    static uint8_t buffer[STRIDED];
    *request = (efac_request){.buffer = buffer, .size = size, .complete = complete};
    unfinished++;
    return request;
}

static void finish(void)
{
    for (bool busy = true; busy;) {
        busy = softefa()->step();
        TIMED(busy |= efac_progress(sender) > 0);
        busy |= efac_progress(receiver) > 0 || unfinished > 0;
    }
}

static void send_to_each_peer(efac_request *requests, int count)
{
    for (int i = 0; i < count; i++) {
        fi_addr_t peer = insert_alias((uint64_t)i + 1);
        TIMED(efac_send(sender, peer, prepare(&requests[i], SMALL)));
    }
    finish();
}

/* The receiver grants every transfer before the sender has begun the first. */
static void send_strided(efac_request *requests, int count)
{
    fi_addr_t peer = insert_alias(0);
    for (int i = 0; i < count; i++) {
        prepare(&requests[i], STRIDED)->packer = &requests[i];
        TIMED(efac_send(sender, peer, &requests[i]));
    }
    for (int i = 0; i < count; i++) {
        efac_receive(receiver, prepare(&requests[count + i], STRIDED));
    }
    finish();
}

int main(int argc, char **argv)
{
    if (argc != 3 || !softefa()) {
        counting_fail("usage: softefa-run backlog peers|shm|device COUNT. Fix: run perf/progress.");
    }
    int count = counting_parse_positive(argv[2]);
    bool shm = strcmp(argv[1], "shm") == 0;
    efac_request *requests = efac_alloc_zeroed(2 * (size_t)count * sizeof *requests);
    counting_stop_device();
    sender = open_endpoint("sender", shm);
    receiver = open_endpoint("receiver", shm);
    (strcmp(argv[1], "peers") == 0 ? send_to_each_peer : send_strided)(requests, count);
    const efac_counters *counters = efac_get_counters(sender);
    if ((shm ? counters->shm_sends : counters->srd_sends) != (uint64_t)count) {
        counting_fail("the link did not carry all %d sends", count);
    }
    printf("ms=%f\n", (double)sender_ns / 1e6);
    counting_release_device();
    efac_close(sender, EFAC_CLOSE_AFTER_ERROR, NULL);
    efac_close(receiver, EFAC_CLOSE_AFTER_ERROR, NULL);
    free(requests);
    return EXIT_SUCCESS;
}
