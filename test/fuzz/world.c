/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/fuzz/world.h"

#include "test/softefa/softefa.h"

#include <stdio.h>

enum {
    SIDES = 2,
    TAGS = 4,
    ELEMENT_SIZE = 12,
    QUEUE_LIMIT = 16,
    TURNS_IN_AN_EXCHANGE = 4,
    HANDSHAKE_OPERATIONS = 2 * SIDES,
};

/* The buffer has the exact size and is freed on completion, so AddressSanitizer sees any stray use.
 */
typedef struct operation {
    union {
        efac_request request;
        efac_rma rma;
    };
    uint8_t *bytes; /* NULL once complete */
    size_t packed;
    bool is_send;
} operation;

static struct {
    efac_endpoint *endpoints[SIDES];
    const char *hosts[SIDES];
    unsigned endpoint_count;
    void *regions[SIDES];
    efac_key keys[SIDES];
    operation operations[HANDSHAKE_OPERATIONS + FUZZ_STEPS_MAX];
    size_t operation_count;
} world;

efac_endpoint *world_endpoint(unsigned side)
{
    return world.endpoints[side % SIDES];
}

efac_endpoint *world_other(unsigned side)
{
    return world_endpoint(side + 1);
}

static size_t pack(void *packer, void *to, size_t size)
{
    operation *send = packer;
    size_t left = send->request.size - send->packed;
    FUZZ_REQUIRE(send->bytes && send->is_send);
    size = size >= left ? left : size - size % ELEMENT_SIZE;
    memcpy(to, send->bytes + send->packed, size);
    send->packed += size;
    return size;
}

static size_t unpack(void *packer, const void *from, size_t size, bool last)
{
    operation *receive = packer;
    FUZZ_REQUIRE(receive->bytes && !receive->is_send);
    FUZZ_REQUIRE(size <= receive->request.size - receive->packed);
    size -= last ? 0 : size % EFAC_ELEMENT_SIZE_MAX;
    memcpy(receive->bytes + receive->packed, from, size);
    receive->packed += size;
    return size;
}

static void complete(efac_request *request)
{
    operation *done = EFAC_CONTAINER(request, operation, request);
    FUZZ_REQUIRE(done->bytes);
    FUZZ_REQUIRE(done->is_send || request->received <= request->size);
    free(done->bytes);
    done->bytes = NULL;
}

static fi_addr_t address_of_other(unsigned side)
{
    const efac_address *address = efac_own_address(world_other(side));
    fi_addr_t destination;
    efac_error error;
    FUZZ_REQUIRE(!efac_av_insert(world_endpoint(side), address, efac_address_size(address),
                                 &destination, &error));
    return destination;
}

static efac_envelope envelope_of(const fuzz_step *step, bool is_send)
{
    if (!is_send && step->flags & FUZZ_WILDCARD) {
        return (efac_envelope){.rank = EFAC_ANY_RANK, .tag = EFAC_ANY_TAG};
    }
    uint32_t flags = (step->flags & FUZZ_SYNC ? EFAC_SEND_SYNC : 0) |
                     (step->flags & FUZZ_MAY_HOLD ? EFAC_SEND_MAY_HOLD : 0);
    return (efac_envelope){.flags = is_send ? flags : 0, .tag = step->choice % TAGS};
}

void world_post(const fuzz_step *step, bool is_send)
{
    size_t size = (size_t)step->size * (step->flags & FUZZ_SCALED ? FUZZ_SCALE : 1);
    bool packed = step->flags & FUZZ_PACKED;
    operation *made = &world.operations[world.operation_count++];
    *made = (operation){.bytes = efac_alloc_zeroed(size), .is_send = is_send};
    made->request = (efac_request){.envelope = envelope_of(step, is_send),
                                   .buffer = packed ? NULL : made->bytes,
                                   .size = size,
                                   .packer = packed ? made : NULL,
                                   .complete = complete};
    if (is_send) {
        FUZZ_REQUIRE(
            !efac_send(world_endpoint(step->side), address_of_other(step->side), &made->request));
    } else {
        efac_receive(world_endpoint(step->side), &made->request);
    }
}

/* One that is refused as a bad argument just stays unfinished. */
void world_start_rma(const fuzz_step *step)
{
    const efac_key *key = &world.keys[(step->side + 1) % SIDES];
    operation *made = &world.operations[world.operation_count++];
    *made = (operation){.bytes = efac_alloc_zeroed(step->size), .is_send = true};
    made->rma =
        (efac_rma){.request = {.buffer = made->bytes, .size = step->size, .complete = complete},
                   .operation = step->choice % EFAC_RMA_OPERATIONS,
                   .address = key->base + step->value,
                   .key = *key};
    efac_rma_start(world_endpoint(step->side), address_of_other(step->side), &made->rma);
}

void world_arm_fault(const fuzz_step *step)
{
    struct softefa_knobs knobs = softefa()->knobs();
    struct softefa_fault *fault = &knobs.faults[step->choice % SOFTEFA_FAULT_KINDS];
    if (fault->armed) {
        return;
    }
    const efac_endpoint *victim = world_endpoint(step->side);
    const char *device = victim->rail[step->value % victim->rail_count].device.name;
    fault->armed = true;
    fault->nic = (uint32_t)strtoul(device + strlen("efa_"), NULL, 10);
    snprintf(fault->host, sizeof fault->host, "%s", world.hosts[step->side % world.endpoint_count]);
    softefa()->set_knobs(knobs);
}

uint64_t world_region_address(unsigned side)
{
    return world.keys[side % SIDES].base;
}

void world_progress(unsigned side, unsigned calls)
{
    softefa()->drain();
    while (calls-- > 0) {
        efac_progress(world_endpoint(side));
    }
}

void world_exchange(void)
{
    for (unsigned turn = 0; turn < SIDES * TURNS_IN_AN_EXCHANGE; turn++) {
        world_progress(turn, 1);
    }
}

uint64_t world_buffer_address(unsigned choice)
{
    for (size_t i = 0; i < world.operation_count; i++) {
        const operation *each = &world.operations[(choice + i) % world.operation_count];
        if (each->bytes) {
            return (uintptr_t)each->bytes;
        }
    }
    return 0;
}

static bool is_inside(const void *start, size_t size, const void *base, size_t limit)
{
    uintptr_t offset = (uintptr_t)start - (uintptr_t)base;
    return base && offset <= limit && size <= limit - offset;
}

bool world_owns(const void *start, size_t size)
{
    for (size_t i = 0; i < world.operation_count; i++) {
        const operation *each = &world.operations[i];
        if (is_inside(start, size, each->bytes, each->request.size)) {
            return true;
        }
    }
    for (unsigned side = 0; side < world.endpoint_count; side++) {
        const efac_shm_segment *inbox = world.endpoints[side]->inbox;
        if (is_inside(start, size, &inbox->owner_id, sizeof inbox->owner_id) ||
            is_inside(start, size, world.regions[side], FUZZ_REGION_SIZE)) {
            return true;
        }
    }
    return false;
}

bool world_has_segment(int id)
{
    for (unsigned side = 0; side < world.endpoint_count; side++) {
        if (world.endpoints[side]->address.shm_segment == id) {
            return true;
        }
    }
    return false;
}

static efac_config config_of(fuzz_setting setting)
{
    efac_config config;
    efac_config_defaults(&config);
    config.callbacks = (efac_callbacks){.pack = pack, .unpack = unpack};
    config.shm = setting.path != FUZZ_DEVICE && setting.path != FUZZ_DEVICE_NO_RDMA &&
                 setting.path != FUZZ_RAILS;
    config.rails = setting.path == FUZZ_RAILS ? 3 : 1;
    config.cma = setting.path != FUZZ_SHM_NO_CMA;
    config.expect_remote_peers = !config.shm;
    config.rendezvous_size = FUZZ_RENDEZVOUS_SIZE;
    config.queue_limit = QUEUE_LIMIT;
    config.close_timeout_ms = 0;
    config.rma = true;
    if (setting.options & FUZZ_SMALL_BUDGET) {
        config.unexpected_budget = EFAC_KIB;
    }
    if (setting.options & FUZZ_NO_IMPLICIT_PEERS) {
        config.implicit_av_size = 0;
    }
    return config;
}

static void open_endpoint(const efac_config *config, const char *host)
{
    efac_error error;
    efac_endpoint **opened = &world.endpoints[world.endpoint_count];
    world.hosts[world.endpoint_count] = host;
    softefa()->set_host(host);
    if (efac_open(config, opened, &error) != 0) {
        efac_fatal("%s", error.text);
    }
    FUZZ_REQUIRE((*opened)->rail);
    void *region = world.regions[world.endpoint_count] = efac_alloc_zeroed(FUZZ_REGION_SIZE);
    FUZZ_REQUIRE(!efac_register(*opened, region, FUZZ_REGION_SIZE,
                                EFAC_REMOTE_READ | EFAC_REMOTE_WRITE | EFAC_REMOTE_ATOMIC,
                                &world.keys[world.endpoint_count]));
    world.endpoint_count++;
}

static void shake_hands(void)
{
    for (unsigned side = 0; side < SIDES; side++) {
        world_post(&(fuzz_step){.side = (uint8_t)side}, false);
        world_post(&(fuzz_step){.side = (uint8_t)side}, true);
    }
    world_exchange();
    for (size_t i = 0; i < HANDSHAKE_OPERATIONS; i++) {
        FUZZ_REQUIRE(!world.operations[i].bytes);
    }
    for (unsigned side = 0; side < SIDES; side++) {
        efac_admit(world_endpoint(side), address_of_other(side));
    }
}

void world_open(fuzz_setting setting)
{
    if (!softefa()) {
        efac_fatal("there is no software device. Fix: start the fuzzer with softefa-run.");
    }
    setting.path %= FUZZ_PATHS;
    efac_config config = config_of(setting);
    bool rdma = setting.path != FUZZ_DEVICE_NO_RDMA;
    struct softefa_knobs knobs = {.manual = true, .no_pinning = true, .seed = 1};
    softefa()->set_knobs(knobs);
    softefa()->set_profile(rdma ? "p5en" : "c5n");
    open_endpoint(&config, rdma ? "a" : "a-c5n");
    if (setting.path == FUZZ_SELF) {
        world.endpoints[1] = world.endpoints[0];
        world.keys[1] = world.keys[0];
    } else {
        config.rails = setting.path == FUZZ_RAILS ? 2 : 1;
        open_endpoint(&config, rdma ? "b" : "b-c5n");
    }
    if (!(setting.options & FUZZ_NO_HANDSHAKE)) {
        shake_hands();
    }
    knobs.disorder = setting.options & FUZZ_DISORDER;
    softefa()->set_knobs(knobs);
}

void world_close(void)
{
    while (world.endpoint_count > 0) {
        efac_close(world.endpoints[--world.endpoint_count], EFAC_CLOSE_AFTER_ERROR, NULL);
        free(world.regions[world.endpoint_count]);
    }
    softefa()->drain();
    while (world.operation_count > 0) {
        free(world.operations[--world.operation_count].bytes);
    }
}
