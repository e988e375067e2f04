/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Control of the software EFA device from a test that runs under softefa-run. There is nothing
 * to link: softefa() finds the preloaded library. See docs/software-device.md.
 */
#ifndef SOFTEFA_H
#define SOFTEFA_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>

#define SOFTEFA_COUNTS(X)                                                             \
    X(work_requests)     /* taken from send queues */                                 \
    X(sends)             /* of those, sends */                                        \
    X(inline_sends)      /* of the sends, those with inline data */                   \
    X(reads)             /* of the work requests, RDMA reads */                       \
    X(writes)            /* of the work requests, RDMA writes */                      \
    X(bytes)             /* payload of the work requests that succeeded */            \
    X(receives)          /* messages and immediates accepted */                       \
    X(unknown_ah)        /* of those, reported with AH 0xFFFF */                      \
    X(reordered)         /* work requests that a later one of the same QP overtook */ \
    X(rnr_refusals)      /* attempts refused for want of a receive, or on purpose */  \
    X(rnr_errors)        /* work requests that ran out of RNR retries */              \
    X(other_errors)      /* work requests that failed otherwise */                    \
    X(firmware_commands) /* verbs that create, modify or destroy an object */         \
    X(registrations)     /* memory regions made */                                    \
    X(registered_bytes)  /* their total length */

struct softefa_counts {
#define SOFTEFA_COUNT_FIELD(name) uint64_t name;
    SOFTEFA_COUNTS(SOFTEFA_COUNT_FIELD)
#undef SOFTEFA_COUNT_FIELD
};

/* Knobs hold for every process under one softefa-run. All zeros is an orderly, running device. */
struct softefa_knobs {
    bool manual;          /* the engine moves only in step() and drain() */
    bool disorder;        /* delay packets and completions at random */
    uint64_t seed;        /* of every random choice */
    uint32_t rnr_percent; /* share of packets refused although a receive is posted */
};

struct softefa_control {
    /* Puts the contexts that this process opens from now on on the named host. NULL returns to
     * SOFTEFA_HOST, or to the process's own host. */
    void (*set_host)(const char *name);

    /* Chooses the profile that a NIC takes when its first context opens. */
    void (*set_profile)(const char *name);

    struct softefa_knobs (*knobs)(void);

    /* Also restarts the random sequence from the seed. */
    void (*set_knobs)(struct softefa_knobs knobs);

    /* Advances the engine by one step; true if work remains. */
    bool (*step)(void);

    /* Steps until no work remains. False if some outlasts any delay, as a send does that
     * retries for ever. */
    bool (*drain)(void);

    /* The counts of one host, or with NULL of all, since the start or reset_counts(). */
    struct softefa_counts (*counts)(const char *host);
    void (*reset_counts)(void);
};

/* NULL unless the process runs under softefa-run. A call with a bad argument aborts. */
static inline const struct softefa_control *softefa(void)
{
    return dlsym(RTLD_DEFAULT, "softefa_control_table");
}

#endif
