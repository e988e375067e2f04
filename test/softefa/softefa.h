/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Control of the software EFA device from a test that runs under softefa-run. There is nothing
 * to link: softefa() finds the preloaded library. See docs/internals/software-device.md.
 */
#ifndef SOFTEFA_H
#define SOFTEFA_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>

#define SOFTEFA_COUNTS(X)                                                                 \
    X(work_requests)     /* taken from send queues */                                     \
    X(sends)             /* of those, sends */                                            \
    X(inline_sends)      /* of the sends, those with inline data */                       \
    X(reads)             /* of the work requests, RDMA reads */                           \
    X(writes)            /* of the work requests, RDMA writes */                          \
    X(bytes)             /* payload of the work requests that succeeded */                \
    X(receives)          /* messages and immediates accepted */                           \
    X(unknown_ah)        /* of those, reported with AH 0xFFFF */                          \
    X(consumed_receives) /* of the receives, those that took a posted receive */          \
    X(reordered)         /* work requests that a later one of the same QP overtook */     \
    X(rnr_refusals)      /* attempts refused for want of a receive, or on purpose */      \
    X(rnr_errors)        /* work requests that ran out of RNR retries */                  \
    X(other_errors)      /* work requests that failed otherwise */                        \
    X(started)           /* work requests that have had their first attempt */            \
    X(held_completions)  /* send completions held back */                                 \
    X(timeouts)          /* work requests that got no answer */                           \
    X(cut_links)         /* times that SOFTEFA_UNREACHABLE struck */                      \
    X(nic_deaths)        /* times that SOFTEFA_FAIL_NIC struck */                         \
    X(lost_packets)      /* acknowledged by a dying NIC, and never reported */            \
    X(false_failures)    /* work requests that were delivered and said to have failed */  \
    X(internal_errors)   /* times that SOFTEFA_INTERNAL_ERROR struck */                   \
    X(wrong_qkeys)       /* work requests with a wrong QKEY */                            \
    X(flag_mismatches)   /* immediates between QPs that disagree on unsolicited writes */ \
    X(limit_refusals)    /* QPs, AHs and MRs refused at their limit */                    \
    X(firmware_commands) /* verbs that create, modify or destroy an object */             \
    X(doorbells)         /* of send queues; counted only with trap_doorbells */           \
    X(full_batches)      /* of those, the ones that reached the batch limit */            \
    X(locked_bytes)      /* registered now, in whole pages; survives a reset */           \
    X(peak_locked_bytes) /* the most at once, NIC by NIC */                               \
    X(memlock_refusals)  /* registrations over the locked-memory limit */                 \
    X(pinned)            /* registrations whose pages were watched */                     \
    X(registrations)     /* memory regions made */                                        \
    X(registered_bytes)  /* their total length */                                         \
    X(mr_refusals)       /* registrations that failed, for any reason */

struct softefa_counts {
#define SOFTEFA_COUNT_FIELD(name) uint64_t name;
    SOFTEFA_COUNTS(SOFTEFA_COUNT_FIELD)
#undef SOFTEFA_COUNT_FIELD
};

enum softefa_fault_kind {
    SOFTEFA_FAIL_NIC,       /* the NIC dies */
    SOFTEFA_UNREACHABLE,    /* nothing passes between it and other NICs */
    SOFTEFA_FALSE_FAILURE,  /* its next work request is delivered, yet fails with false_status */
    SOFTEFA_INTERNAL_ERROR, /* its next work request fails with status 2, undelivered */
    SOFTEFA_FAULT_KINDS
};

enum {
    SOFTEFA_HOST_NAME_BYTES = 128,
    /* How many more sends a dead NIC acknowledges, and loses. */
    SOFTEFA_SWALLOWED_SENDS = 4,
    /* In place of a status: the packet is dropped, and its sender told of success. */
    SOFTEFA_SWALLOW = 256,
};

/* Strikes one NIC, once. Disarming it mends the NIC, and lets it be armed again. */
struct softefa_fault {
    bool armed;
    char host[SOFTEFA_HOST_NAME_BYTES]; /* if empty, the first host to get there */
    uint32_t nic;                       /* the N of efa_N */
    uint64_t after;                     /* when that NIC's count `started` reaches this */
};

/* A modelled wire. Times are in microseconds and bandwidths in GB/s, where 0 is unlimited. */
struct softefa_wire {
    uint32_t slow;    /* every delay is this many times as long; 0 for no wire */
    double latency;   /* of one trip */
    double gap;       /* between a QP's work requests */
    double bandwidth; /* of a NIC, each way */
    double packet;    /* added to the trip of a full packet, and in part to a smaller one's */
    double uplink;    /* bandwidth of a PCIe uplink, each way */
    double command;   /* of the firmware */
    double page;      /* added to a registration for each of its pages */
};

/* Knobs hold for every process under one softefa-run. All zeros is an orderly, running device. */
struct softefa_knobs {
    bool manual;          /* the engine moves only in step() and drain() */
    bool disorder;        /* delay packets and completions at random */
    uint64_t seed;        /* of every random choice */
    uint32_t rnr_percent; /* share of packets refused although a receive is posted */

    struct softefa_fault faults[SOFTEFA_FAULT_KINDS];
    struct softefa_wire wire;

    /* Send completions wait... */
    uint32_t hold_steps; /* this many steps */
    uint32_t hold_burst; /* until their process has polled this often since the QP's last post */
    bool hold_all;       /* until this is cleared */

    /* For the rest, 0 is the default. */
    uint32_t max_qps, max_ahs, max_mrs, max_pages; /* per NIC */
    uint32_t max_write_pages;                      /* per registration with remote write */
    uint32_t write_errno;                          /* for a registration over that limit */
    uint32_t rnr_delay;                            /* steps before the first retry */
    uint32_t gone_status;                          /* for a QP that does not exist */
    uint32_t qkey_status;                          /* for a wrong QKEY */
    uint32_t mismatch_status;                      /* for mismatched unsolicited flags */
    uint32_t false_status;                         /* for SOFTEFA_FALSE_FAILURE */

    bool no_pinning;          /* a registration is a mere address range */
    bool memlock_from_rlimit; /* RLIMIT_MEMLOCK limits each process's registered memory */
    uint64_t memlock_bytes;   /* otherwise this does, unless it is 0 */
    bool trap_doorbells;      /* new QPs count doorbells and enforce the batch limit; x86-64 */
    uint32_t doorbell_batch;  /* that limit for new contexts, in blocks of 64 bytes; 0 is 16 */
    bool old_kernel;          /* no RDMA netlink, so fork is not known to be safe */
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

    /* The counts of one host (with NULL, of all) or of its efa_N, since the start or a reset. */
    struct softefa_counts (*counts)(const char *host);
    struct softefa_counts (*nic_counts)(const char *host, uint32_t nic);
    void (*reset_counts)(void);

    /* The wire's clock, which under manual stepping is exact: each step moves it to the next event
     * on the wire, and each firmware command by its cost. */
    uint64_t (*clock_ns)(void);
};

/* NULL unless the process runs under softefa-run. A call with a bad argument aborts. */
static inline const struct softefa_control *softefa(void)
{
    return dlsym(RTLD_DEFAULT, "softefa_control_table");
}

#endif
