/* SPDX-License-Identifier: BSD-3-Clause */
/* One-sided operations between the fixture's nodes, with data that can be checked. */
#ifndef UNIT_ONE_SIDED_H
#define UNIT_ONE_SIDED_H

#include "test/unit/operation.h"

#define ALL_ACCESS (EFAC_REMOTE_READ | EFAC_REMOTE_WRITE | EFAC_REMOTE_ATOMIC)

/* Entries for SUITE. A route is "self", "cma", "shm" (without CMA), or a profile. */
#define VIA(test, route)                                                \
    {                                                                   \
#test "/" route, test, one_sided_setup, fixture_teardown, route \
    }
#define VIA_WRITES(test) VIA(test, "hpc7a"), VIA(test, "p5en"), VIA(test, "wide")
#define VIA_DEVICES(test) VIA(test, "c5n"), VIA(test, "hpc7g"), VIA_WRITES(test)
#define VIA_PEERS(test) VIA(test, "cma"), VIA(test, "shm"), VIA_DEVICES(test)
#define VIA_ALL(test) VIA(test, "self"), VIA_PEERS(test)

int one_sided_setup(void **state);
bool route_is(const char *name);
/* What the route's profile and the build's rdma-core both have, whatever the core makes of it. */
bool route_reads(void);
bool route_writes(void);
bool route_takes_unsolicited(void);
/* These skip the test, with the reason. */
void need_writes(void);
void need_unsolicited(void);

/* Zeroed memory of `target`, registered, and the node that operates on it. */
typedef struct window {
    node *origin;
    node *target;
    uint8_t *bytes;
    efac_key key;
    const efac_part_keys *part_keys;
} window;

/* Opens the route's nodes as open_pair does, and a window with all access. */
window open_window(size_t size);
window window_between(node *origin, node *target, size_t size, unsigned access);

typedef struct rma {
    efac_rma core;
    bool done;
    uint8_t *bytes;
    uint32_t serial; /* of a put's pattern, and a writedata's CQ data */
} rma;

rma *prepare_rma(const window *in, efac_rma_operation what, size_t offset, size_t size);
rma *start_rma(const window *in, rma *prepared);
rma *post_rma(const window *in, efac_rma_operation what, size_t offset, size_t size);
/* Runs until it is done, and returns its status. */
int await_rma(const rma *started);
/* One put, writedata or get. Checks the data, the rest of the window, and the event. */
void move(const window *in, efac_rma_operation what, size_t offset, size_t size);

/* Runs until the node has an event, which must be a writedata's. `source` may be NULL. */
efac_event await_writedata(const node *at, fi_addr_t *source);
void expect_no_event(const node *at);
void expect_zeros(const uint8_t *bytes, size_t size);
/* Gets the origin its first credits, if it needs any. */
void warm_up(const window *in);
/* The device's next work request from that node is delivered, and yet fails with RNR. */
void arm_false_rnr(const node *sender);

#endif
