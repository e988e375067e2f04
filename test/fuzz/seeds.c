/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes the fuzzer's first inputs: on each path, valid packets for operations in every phase. */
#include "test/fuzz/script.h"

#include "core/efacore.h"
#include "core/rdm/base/wire.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TARGET,
    PEER
};

enum {
    SMALL = 24,
    CHUNKED = 20000,
    LARGE = 60000,
    BODY = 64,
    DEEP = 11,
    TYPES_PER_SEED = 8,
    TYPES = 1 << EFAC_TYPE_BITS,
};

/* Valid packets lie on their bounds, so adding 1 to one word of each puts it just past them. */
enum {
    NUDGE_NOTHING,
    NUDGE_PAYLOAD,
    NUDGE_OFFSET,
    NUDGE_BODY, /* its first word, and so on */
    NUDGES = NUDGE_BODY + 8
};

static FILE *seed;
static unsigned nudge;
static bool has_rails;

static void put(fuzz_step step)
{
    fwrite(&step, sizeof step, 1, seed);
}

static void act(uint8_t action, uint8_t side)
{
    put((fuzz_step){.action = action, .side = side});
}

static void post(uint8_t action, uint8_t side, uint16_t size, uint8_t flags)
{
    put((fuzz_step){.action = action, .side = side, .size = size, .flags = flags});
}

/* `payload` zeros follow the body. An address, if the flags ask for one, is its second word. */
static void packet(uint8_t flags, efac_header header, const void *body, size_t body_size,
                   size_t payload)
{
    efac_packet_type type = efac_header_type(&header);
    flags |= (has_rails ? !efac_is_link_control(type) : efac_is_sequenced(type))
                 ? FUZZ_NEXT_SEQUENCE
                 : 0;
    payload += nudge == NUDGE_PAYLOAD;
    header.message.offset += nudge == NUDGE_OFFSET;
    put((fuzz_step){.flags = flags,
                    .address_at = sizeof(uint64_t),
                    .given = (uint8_t)(sizeof header + body_size),
                    .size = (uint16_t)(sizeof header + body_size + payload)});
    fwrite(&header, sizeof header, 1, seed);
    for (size_t i = 0; i < body_size / sizeof(uint32_t); i++) {
        uint32_t word;
        memcpy(&word, (const uint8_t *)body + i * sizeof word, sizeof word);
        word += nudge == NUDGE_BODY + i;
        fwrite(&word, sizeof word, 1, seed);
    }
}

static void bare(uint8_t flags, efac_packet_type type, size_t payload)
{
    packet(flags, (efac_header){.kind = type}, NULL, 0, payload);
}

static void whole_messages(uint8_t flags)
{
    post(FUZZ_RECEIVE, TARGET, SMALL, flags);
    post(FUZZ_RECEIVE, TARGET, SMALL / 2, flags | FUZZ_WILDCARD);
    packet(0, (efac_header){.kind = EFAC_PACKET_EAGER, .sequence = 1}, NULL, 0, SMALL);
    bare(0, EFAC_PACKET_EAGER, SMALL);
    efac_batch_entry entries[] = {{.context_and_size = 0}, {.context_and_size = SMALL}};
    packet(0, (efac_header){.kind = EFAC_PACKET_BATCH}, entries, sizeof entries, SMALL);
    post(FUZZ_RECEIVE, TARGET, SMALL, flags);
}

/* Searches that pass enough entries for both queues to be indexed. */
static void deep_queues(uint8_t flags)
{
    for (int i = 0; i < DEEP; i++) {
        post(FUZZ_RECEIVE, TARGET, SMALL, flags);
        packet(0, (efac_header){.kind = EFAC_PACKET_EAGER, .envelope = {i, 1}}, NULL, 0, SMALL);
    }
    put((fuzz_step){.action = FUZZ_RECEIVE, .choice = 2});
    post(FUZZ_RECEIVE, TARGET, SMALL, FUZZ_WILDCARD);
    packet(0, (efac_header){.kind = EFAC_PACKET_EAGER, .envelope.tag = 2}, NULL, 0, SMALL);
    bare(0, EFAC_PACKET_EAGER, SMALL);
}

static void chunks(uint8_t flags)
{
    post(FUZZ_RECEIVE, TARGET, 3 * SMALL, flags);
    efac_eager_first first = {3 * SMALL, 1};
    for (int unexpected = 0; unexpected < 2; unexpected++) {
        packet(0, (efac_header){.kind = EFAC_PACKET_EAGER_FIRST}, &first, sizeof first, SMALL);
        efac_header chunk = {.kind = EFAC_PACKET_DATA, .sequence = 1, .message.offset = 2 * SMALL};
        packet(FUZZ_RX_ID, chunk, NULL, 0, SMALL);
        chunk = (efac_header){.kind = EFAC_PACKET_DATA, .message.offset = SMALL};
        packet(FUZZ_RX_ID, chunk, NULL, 0, SMALL);
    }
    post(FUZZ_RECEIVE, TARGET, CHUNKED, flags);
}

static void rts_packets(uint8_t flags)
{
    post(FUZZ_RECEIVE, TARGET, SMALL, flags);
    efac_rts rts = {.size = SMALL, .keys.rails = 3};
    packet(0, (efac_header){.kind = EFAC_PACKET_RTS}, &rts, sizeof rts, 0);
    put((fuzz_step){.route = FUZZ_IN_STREAM, .size = SMALL});
    bare(FUZZ_RX_ID, EFAC_PACKET_DATA, SMALL);
    post(FUZZ_RECEIVE, TARGET, LARGE, flags);
    rts.size = LARGE;
    packet(FUZZ_ADDRESS, (efac_header){.kind = EFAC_PACKET_RTS}, &rts, sizeof rts, 0);
    act(FUZZ_EXCHANGE, TARGET);
}

/* A head in two packets, the later first, and a match before the last; then the loan's packets. */
static void heads(uint8_t flags)
{
    efac_rts rts = {.size = LARGE, .head = 2 * SMALL, .keys.rails = 3};
    packet(FUZZ_ADDRESS, (efac_header){.kind = EFAC_PACKET_RTS}, &rts, sizeof rts, 0);
    efac_header later = {.kind = EFAC_PACKET_DATA, .sequence = 1, .message.offset = SMALL};
    packet(FUZZ_RX_ID, later, NULL, 0, SMALL);
    post(FUZZ_RECEIVE, TARGET, LARGE, flags);
    bare(FUZZ_RX_ID, EFAC_PACKET_DATA, SMALL);
    act(FUZZ_EXCHANGE, TARGET);
    packet(0, (efac_header){.kind = EFAC_PACKET_LOAN, .yes = 1}, NULL, 0, 0);
    post(FUZZ_SEND, TARGET, LARGE, flags);
    bare(0, EFAC_PACKET_LOAN, 0);
    bare(0, EFAC_PACKET_LOAN_RETURN, 0);
}

static void replies(uint8_t flags)
{
    post(FUZZ_SEND, TARGET, SMALL, flags | FUZZ_SYNC);
    bare(FUZZ_TX_ID, EFAC_PACKET_SYNC_ACK, 0);
    post(FUZZ_SEND, TARGET, LARGE, flags);
    efac_assist assist = {.size = LARGE, .serial = 1};
    packet(FUZZ_TX_ID | FUZZ_ADDRESS, (efac_header){.kind = EFAC_PACKET_ASSIST}, &assist,
           sizeof assist, 0);
    bare(FUZZ_TX_ID, EFAC_PACKET_FIN, 0);
    post(FUZZ_SEND, TARGET, LARGE, flags);
    /* A first grant, a further one, one that was overtaken, and the rest. */
    static const uint32_t grants[] = {1, 3, 2, EFAC_GRANT_ALL};
    for (size_t i = 0; i < EFAC_COUNT_OF(grants); i++) {
        efac_cts cts = {.size = LARGE, .granted = grants[i]};
        packet(FUZZ_TX_ID, (efac_header){.kind = EFAC_PACKET_CTS}, &cts, sizeof cts, 0);
        act(FUZZ_PROGRESS, TARGET);
    }
}

/* The peer's real traffic, stopped half way, with a forged packet at each stage. */
static void interrupted_traffic(uint8_t flags)
{
    for (unsigned side = TARGET; side <= PEER; side++) {
        post(FUZZ_SEND, (uint8_t)side, LARGE, flags);
        post(FUZZ_SEND, (uint8_t)side, CHUNKED, flags | FUZZ_SYNC);
        post(FUZZ_SEND, (uint8_t)side, SMALL, FUZZ_MAY_HOLD);
        post(FUZZ_SEND, (uint8_t)side, SMALL, FUZZ_MAY_HOLD);
        post(FUZZ_RECEIVE, (uint8_t)side, LARGE, flags);
        post(FUZZ_RECEIVE, (uint8_t)side, CHUNKED, flags);
    }
    for (uint8_t turn = 0; turn < 4; turn++) {
        act(FUZZ_PROGRESS, turn);
        bare(FUZZ_TX_ID, EFAC_PACKET_SYNC_ACK, 0);
    }
}

/* The peer itself, then with `flags` an implicit peer that differs from it in its incarnation. */
static void connections(uint8_t flags)
{
    struct {
        efac_conn_header difference;
        efac_rail_address second_rail;
    } handshake = {.difference.address.incarnation = flags};
    efac_header header = {.kind = EFAC_PACKET_EAGER};
    size_t conn_header = efac_conn_header_size(has_rails);
    uint8_t size = (uint8_t)(conn_header + sizeof header);
    put((fuzz_step){.route = FUZZ_CONN_HEADER, .given = size, .size = size});
    fwrite(&handshake, conn_header, 1, seed);
    fwrite(&header, sizeof header, 1, seed);
    act(FUZZ_PERIODIC_WORK, TARGET);
    act(FUZZ_EXCHANGE, TARGET);
    packet(0, (efac_header){.kind = EFAC_PACKET_RESET, .reset = {1, 1}}, NULL, 0, 0);
    packet(0, (efac_header){.kind = EFAC_PACKET_RESET_REPLY, .yes = 1}, NULL, 0, 0);
    packet(0, (efac_header){.kind = EFAC_PACKET_THROTTLE, .yes = 1}, NULL, 0, 0);
    post(FUZZ_SEND, TARGET, SMALL, 0);
    act(FUZZ_PERIODIC_WORK, TARGET);
    bare(0, EFAC_PACKET_THROTTLE, 0);
    act(FUZZ_PROGRESS, TARGET);
}

/* At the region's very end, so that a small mutation oversteps it. */
static void one_sided_requests(uint8_t flags)
{
    efac_put write = {{FUZZ_REGION_SIZE - SMALL, SMALL, 0, flags ? EFAC_WRITEDATA : EFAC_PUT},
                      .wants_reply = 1};
    packet(FUZZ_REGION, (efac_header){.kind = EFAC_PACKET_PUT}, &write, sizeof write, SMALL);
    efac_rma_range get = {FUZZ_REGION_SIZE - CHUNKED, CHUNKED, 0, EFAC_GET};
    packet(FUZZ_REGION, (efac_header){.kind = EFAC_PACKET_GET}, &get, sizeof get, 0);
    for (uint32_t operation = EFAC_ATOMIC_ADD; operation < EFAC_RMA_OPERATIONS; operation++) {
        uint64_t size = flags ? sizeof(uint32_t) : sizeof(uint64_t);
        efac_atomic atomic = {{FUZZ_REGION_SIZE - size, size, 0, operation}, .operand = 1};
        packet(FUZZ_REGION, (efac_header){.kind = EFAC_PACKET_ATOMIC}, &atomic, sizeof atomic, 0);
    }
    bare(0, EFAC_PACKET_CREDIT_REQUEST, 0);
}

static void one_sided_replies(uint8_t flags)
{
    for (unsigned operation = EFAC_PUT; operation <= EFAC_ATOMIC_ADD; operation++) {
        uint16_t size = flags && operation != EFAC_ATOMIC_ADD ? CHUNKED : sizeof(uint64_t);
        put((fuzz_step){.action = FUZZ_RMA, .choice = (uint8_t)operation, .size = size});
        put((fuzz_step){
            .action = FUZZ_RMA, .side = PEER, .choice = (uint8_t)operation, .size = size});
        if (operation == EFAC_GET) {
            bare(FUZZ_RMA_ID, EFAC_PACKET_GET_DATA, sizeof(uint64_t));
        } else {
            bare(FUZZ_RMA_ID, EFAC_PACKET_RMA_DONE, sizeof(efac_rma_done));
        }
    }
    packet(0, (efac_header){.kind = EFAC_PACKET_CREDIT, .credits = 1}, NULL, 0, 0);
}

/* With traffic in flight: each link control packet, then those that end the last path. */
static void link_control(uint8_t flags)
{
    post(FUZZ_SEND, TARGET, CHUNKED, flags);
    post(FUZZ_SEND, TARGET, LARGE, flags);
    put((fuzz_step){.action = FUZZ_RMA, .choice = EFAC_GET, .size = CHUNKED});
    packet(FUZZ_ACKNOWLEDGED, (efac_header){.kind = EFAC_PACKET_ACK, .ack = {1, 1}}, NULL, 0, 0);
    packet(0, (efac_header){.kind = EFAC_PACKET_PATH_DOWN, .path_down = {2, 2}}, NULL, 0, 0);
    act(FUZZ_PROGRESS, TARGET);
    uint32_t sack_start[] = {0, 2};
    packet(FUZZ_SACK_BASE, (efac_header){.kind = EFAC_PACKET_SACK, .sack.paths = 2}, sack_start,
           sizeof sack_start, sizeof(efac_sack) - sizeof sack_start);
    act(FUZZ_EXCHANGE, TARGET);
    post(FUZZ_SEND, TARGET, LARGE, flags);
    packet(0,
           (efac_header){.kind = flags ? EFAC_PACKET_GIVEN_UP : EFAC_PACKET_PATH_DOWN,
                         .path_down.paths = 1},
           NULL, 0, 0);
    packet(0, (efac_header){.kind = EFAC_PACKET_ACK, .ack.wants_answer = 1}, NULL, 0, 0);
    act(FUZZ_PERIODIC_WORK, TARGET);
}

/* Choice 0 kills a NIC, and 1 cuts it off. */
static void lost_nics(uint8_t flags)
{
    put((fuzz_step){.action = FUZZ_FAULT, .value = flags});
    put((fuzz_step){.action = FUZZ_RMA, .choice = EFAC_PUT, .size = CHUNKED});
    interrupted_traffic(flags);
    act(FUZZ_PERIODIC_WORK, TARGET);
    act(FUZZ_EXCHANGE, TARGET);
    put((fuzz_step){.action = FUZZ_FAULT, .side = PEER, .choice = 1, .value = !flags});
    post(FUZZ_SEND, TARGET, LARGE, flags);
    act(FUZZ_EXCHANGE, TARGET);
    act(FUZZ_PERIODIC_WORK, TARGET);
}

static void begin(const char *directory, fuzz_setting setting)
{
    static unsigned count;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%u", directory, count++);
    seed = fopen(path, "wb");
    if (!seed) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    has_rails = setting.path == FUZZ_RAILS;
    fwrite(&setting, sizeof setting, 1, seed);
}

static void end(void)
{
    if (ferror(seed) || fclose(seed) != 0) {
        perror("cannot write a seed");
        exit(EXIT_FAILURE);
    }
}

static void write_nudged(const char *directory, uint8_t path, void (*scene)(uint8_t flags))
{
    for (nudge = NUDGE_PAYLOAD; nudge < NUDGES; nudge++) {
        begin(directory, (fuzz_setting){path, 0});
        scene(0);
        end();
    }
    nudge = NUDGE_NOTHING;
}

/* Every value of the type byte, so that a type without a scene of its own is still reached. */
static void write_every_type(const char *directory, uint8_t path)
{
    static const uint8_t zeros[BODY];
    for (unsigned first = 0; first < TYPES; first += TYPES_PER_SEED) {
        begin(directory, (fuzz_setting){path, 0});
        for (unsigned type = first; type < first + TYPES_PER_SEED; type++) {
            packet(0, (efac_header){.kind = type}, zeros, sizeof zeros, 0);
        }
        end();
    }
}

int main(int argc, char **argv)
{
    static void (*const scenes[])(uint8_t flags) = {
        whole_messages,      deep_queues,  chunks,
        rts_packets,         heads,        replies,
        interrupted_traffic, connections,  one_sided_requests,
        one_sided_replies,   link_control, lost_nics};
    static const uint8_t options[] = {0, FUZZ_NO_HANDSHAKE | FUZZ_NO_IMPLICIT_PEERS,
                                      FUZZ_SMALL_BUDGET | FUZZ_DISORDER};
    if (argc != 2) {
        fputs("Usage: seeds DIRECTORY\n", stderr);
        return EXIT_FAILURE;
    }
    for (unsigned path = 0; path < FUZZ_PATHS; path++) {
        for (size_t scene = 0; scene < EFAC_COUNT_OF(scenes); scene++) {
            write_nudged(argv[1], (uint8_t)path, scenes[scene]);
            for (size_t variant = 0; variant < 2 * EFAC_COUNT_OF(options); variant++) {
                begin(argv[1], (fuzz_setting){(uint8_t)path, options[variant / 2]});
                scenes[scene](variant % 2 ? FUZZ_PACKED : 0);
                end();
            }
        }
    }
    write_every_type(argv[1], FUZZ_SHM);
    write_every_type(argv[1], FUZZ_DEVICE);
    write_every_type(argv[1], FUZZ_RAILS);
    return EXIT_SUCCESS;
}
