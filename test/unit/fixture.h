/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Several endpoints in one process, each on a host of the software device. Nothing moves but in
 * turn(). Whatever a test opens or posts is freed after it.
 */
#ifndef UNIT_FIXTURE_H
#define UNIT_FIXTURE_H

#include "test/unit/suite.h"

#include "core/rdm/base/endpoint.h"
#include "test/softefa/softefa.h"

/* Entries for SUITE. ON_DEVICE takes a profile; shared memory is then off. */
#define ON_SHM(test)                                              \
    {                                                             \
#test "/shm", test, fixture_setup, fixture_teardown, NULL \
    }
#define ON_DEVICE(test, profile)                                          \
    {                                                                     \
#test "/" profile, test, fixture_setup, fixture_teardown, profile \
    }
#define ON_SRD(test) ON_DEVICE(test, "p5en")
#define ON_BOTH_DEVICES(test) ON_SRD(test), ON_DEVICE(test, "c5n")
#define ON_BOTH_LINKS(test) ON_SHM(test), ON_SRD(test)
#define ON_EVERY_PATH(test) ON_SHM(test), ON_BOTH_DEVICES(test)

int fixture_setup(void **state);
int fixture_teardown(void **state);

/* Set anew for each test, which may change it. */
extern struct fixture {
    efac_config config;        /* of the nodes opened from now on */
    bool expects_malformed;    /* otherwise a malformed packet fails the test */
    efac_mr_range unwatchable; /* by node_keep_registrations */
} fixture;

typedef struct node {
    efac_endpoint *endpoint; /* NULL once closed */
    const efac_counters *counters;
    const efac_losses *losses; /* NULL until closed */
    union {
        efac_address address;
        efac_whole_address with_rails;
    };
    int32_t rank; /* and its name; nodes count from 0 */
    char host[16];
    bool asleep; /* turn() passes it over */
} node;

node *node_open(void);
/* Caches its registrations, on the promise that the test reports every release. */
void node_keep_registrations(node *owner);
node *node_open_on(const char *host);
/* efac_close, with the device running by itself meanwhile. node->counters stays readable. */
size_t node_close(node *closed, efac_close_mode mode);

/* Both insert `to` into the address vector of `from`. */
fi_addr_t address_of(const node *from, const node *to);
efac_peer *peer_of(const node *from, const node *to);

struct softefa_counts device_counts(const node *counted);
/* Seed 0 leaves the device orderly. */
void set_disorder(uint64_t seed, uint32_t rnr_percent);

/* One step of the device, and one efac_progress of each node that is awake. */
void turn(void);
/* Enough turns for anything to happen that can, periodic work too; to show that it does not. */
void run_a_while(void);
/* Runs until the nodes that are awake have nothing queued or in flight. */
void settle(void);

/* Fails the test if the condition does not come true within some seconds. */
#define RUN_UNTIL(condition)                                                      \
    do {                                                                          \
        for (uint64_t deadline_us = run_deadline(); !(condition);) {              \
            turn_before(deadline_us, "in time: " #condition, __FILE__, __LINE__); \
        }                                                                         \
    } while (0)

uint64_t run_deadline(void);
void turn_before(uint64_t deadline_us, const char *condition, const char *file, int line);

/* Zeroed memory that lasts until the nodes have closed. */
__attribute__((returns_nonnull)) void *fixture_alloc(size_t size);

#endif
