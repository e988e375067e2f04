/* SPDX-License-Identifier: BSD-3-Clause */
/* A request with a packer may point at memory that the CPU cannot touch, as a GPU's is. */
#include "test/unit/one_sided.h"

#include <sys/mman.h>

#define LARGEST (1100 * EFAC_KIB) /* more than two pieces */
#define ELEMENT 12                /* which pieces and packets cut */

static const size_t sizes[] = {1, 12, 3000, 48000, 300 * EFAC_KIB, LARGEST};

enum variant {
    SEND_ON_DEVICE = 1 << 0,
    RECEIVE_ON_DEVICE = 1 << 1,
    UNEXPECTED = 1 << 2,
    SYNCHRONOUS = 1 << 3,
    TRUNCATED = 1 << 4,
    VARIANTS = 1 << 5,
};

static efac_request *placed(operation *prepared, void *device)
{
    if (prepared->request.packer) {
        prepared->request.buffer = device;
    }
    return &prepared->request;
}

static void move_one(const window *route, size_t size, unsigned variant, void *device)
{
    operation *send = prepare_send(
        route->origin,
        MESSAGE(.size = size, .element = variant & SEND_ON_DEVICE ? ELEMENT : 0,
                .memory = EFAC_MEMORY_GPU, .flags = variant & SYNCHRONOUS ? EFAC_SEND_SYNC : 0));
    operation *receive =
        prepare_receive(route->origin, MESSAGE(.size = variant & TRUNCATED ? size / 2 : size,
                                               .element = variant & RECEIVE_ON_DEVICE ? ELEMENT : 0,
                                               .memory = EFAC_MEMORY_GPU));
    fi_addr_t address = address_of(route->origin, route->target);
    assert_int_equal(efac_send(route->origin->endpoint, address, placed(send, device)), 0);
    if (variant & UNEXPECTED) {
        settle();
    }
    efac_receive(route->target->endpoint, placed(receive, device));
    expect_delivery(send, receive);
}

/* The kernel and the device would not fault on it, but fail: so nothing may have fallen back. */
TEST(only_the_packer_touches_it)
{
    window route = open_window(1);
    void *device = mmap(NULL, LARGEST, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(device != MAP_FAILED);
    for (unsigned variant = 0; variant < VARIANTS; variant++) {
        for (size_t i = 0; i < EFAC_COUNT_OF(sizes); i++) {
            move_one(&route, sizes[i], variant, device);
        }
    }
    assert_int_equal(route.origin->counters->rdma_fallbacks, 0);
    assert_int_equal(route.target->counters->rdma_fallbacks, 0);
    munmap(device, LARGEST);
}

SUITE("device_memory", VIA_ALL(only_the_packer_touches_it))
