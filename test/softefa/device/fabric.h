/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The fabric: every host, NIC and verbs object of one softefa-run, in one sparse file that all
 * its processes map. Each maps it at another address, so objects name each other by index.
 * One lock guards everything but the pins, whose own is taken after it.
 */
#ifndef SOFTEFA_FABRIC_H
#define SOFTEFA_FABRIC_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "../softefa.h"
#include "descriptors.h"
#include "profile.h"

#define FABRIC_DIR_VARIABLE "SOFTEFA_DIR"
#define FABRIC_FILE_NAME "fabric"

#define EXPORTED __attribute__((visibility("default")))

#ifdef __x86_64__
#define FABRIC_CAN_TRAP_DOORBELLS true
#else
#define FABRIC_CAN_TRAP_DOORBELLS false
#endif

/* Table sizes, over all hosts. */
enum {
    FABRIC_MAX_NICS = 8192,
    FABRIC_MAX_CONTEXTS = 1024,
    FABRIC_MAX_PDS = 2048,
    FABRIC_MAX_CQS = 1024,
    FABRIC_MAX_QPS = 1024,
    FABRIC_MAX_MRS = 1 << 19,
    FABRIC_MAX_EVENTS = 1 << 20,
    FABRIC_WHEEL_STEPS = 1024,
    /* Leaves room on the wheel for the delays of disorder. */
    FABRIC_LONGEST_WAIT = FABRIC_WHEEL_STEPS / 2,
    PIN_MAX_LOSSES = 8,
    HOST_MAX_NICS = 32,
    HOST_NAME_BYTES = SOFTEFA_HOST_NAME_BYTES,
    /* The largest page size, to which everything that rdma-core maps is aligned. */
    FABRIC_PAGE_BYTES = 65536,
};

struct host {
    char name[HOST_NAME_BYTES]; /* empty for a process's own host */
};

/* Handles for one (PD, GID) share a number, and so an entry. */
struct ah {
    uint32_t handles;
    uint32_t pd;
    uint32_t remote_nic;
    uint32_t epoch; /* moves on whenever a handle is destroyed */
    bool answered;  /* the remote NIC has been heard through it */
};

enum direction {
    OUTBOUND,
    INBOUND,
    DIRECTIONS
};

struct nic {
    struct profile profile;
    struct softefa_counts counts;
    uint32_t contexts, pds, cqs, mrs;
    uint32_t ah_end;                 /* one past the highest AH number ever used */
    uint16_t qp_by_qpn[NIC_MAX_QPS]; /* index + 1, or 0 */
    struct ah ahs[NIC_MAX_AHS];
    /* When each link of the wire is next free. A host's efa_N keeps the times of its uplink N. */
    uint64_t port_free_ns[DIRECTIONS], uplink_free_ns[DIRECTIONS];
};

/* One open device file. */
struct context {
    bool used;
    bool dead; /* its process is gone or being aborted; the objects await collection */
    pid_t pid;
    uint32_t doorbell_batch;
    uint32_t nic;
};

struct pd {
    bool used;
    uint32_t context;
    uint32_t users; /* MRs, AHs and QPs */
};

struct mr {
    bool used;
    uint8_t generation;
    uint32_t pd;
    uint32_t access;
    uint64_t address; /* in the owner's address space */
    uint64_t iova;    /* as work requests name it */
    uint64_t length;
};

/* Addresses whose pages a registration no longer shares with its owner. */
struct loss {
    uint64_t start, end;
    uint8_t event; /* UFFD_EVENT_* */
};

/* For pinning.c, one beside each MR. */
struct pin {
    uint32_t place; /* in the owner's list of watched MRs, + 1; or 0 */
    uint32_t loss_count;
    struct loss losses[PIN_MAX_LOSSES];
};

struct cq {
    bool used;
    bool with_sgid;
    uint32_t context;
    uint32_t rings;
    uint32_t depth; /* of each ring, and the most that all together may hold */
    uint32_t entry_bytes;
    uint32_t users;
    uint64_t user_handle; /* the owner's struct ibv_cq */
    uint64_t produced, ring_produced[NIC_MAX_SUB_CQS];
    /* For overflow.c. */
    uint64_t consumed;    /* at least this many have been read */
    uint32_t queue_slots; /* SQ and RQ entries of every QP that was ever attached */
    uint32_t unsolicited; /* entries in the ring that took no RQ entry */
    uint16_t last_doorbell, last_library_count;
};

struct qp {
    bool used;
    bool unsolicited_writes;
    bool signal_all;
    uint8_t state; /* enum ibv_qp_state */
    uint8_t rnr_retry;
    uint16_t qpn;
    uint32_t epoch; /* moves on at reset and destruction, which cancels pending events */
    uint32_t context, pd, send_cq, recv_cq;
    uint32_t qkey, sq_psn;
    uint32_t sq_depth, rq_depth, rq_entries;
    uint32_t send_sges, recv_sges, inline_bytes, wqe_bytes;
    uint64_t sq_fetched, sq_completed;
    uint64_t newest_finished; /* highest serial that has left the wire */
    uint64_t free_ns;         /* when it can start another request on the wire */
    uint16_t rq_consumed;
};

/* What a request does on the wire at its `wire_ns`. Without a wire, it has always arrived. */
enum leg {
    LEG_ARRIVED,
    LEG_LEAVING,  /* its payload queues at the sending NIC */
    LEG_ENTERING, /* its payload queues at the receiving NIC */
    LEG_FLYING,   /* it arrives */
};

/* A work request between its fetch and its completion. */
struct request {
    struct wqe wqe;
    uint64_t serial; /* position in the send queue */
    uint64_t wire_ns;
    uint32_t ah_epoch;
    uint8_t leg; /* enum leg */
    uint8_t pieces, pieces_moved, first_piece, piece_stride;
    uint8_t rnr_retries;
    bool had_ah;
    bool refuse; /* chosen by rnr_percent */
    bool started, fails_inside, fails_falsely;
    bool waited; /* for an answer that did not come */
};

enum event_kind {
    EVENT_TRANSMIT,
    EVENT_ANSWER, /* a send completion that is still on the wire */
    EVENT_COMPLETE,
};

/* Something that the engine will do for a QP at a later step. */
struct event {
    uint32_t next;
    uint32_t qp, qp_epoch;
    enum event_kind kind;
    union {
        struct request request;
        struct cqe cqe;
    };
};

/* Linked by index; event 0 ends a list. */
struct event_list {
    uint32_t first, last;
};

/* The send completions that a QP is not to see yet. */
struct hold {
    struct event_list events;
    uint32_t doorbell; /* as last seen */
    uint64_t quiet_polls;
};

/* A timing wheel: one list of events for each coming step. */
struct schedule {
    _Atomic uint64_t now;
    _Atomic uint32_t pending;
    uint32_t free, highest;
    uint64_t random;
    struct event_list wheel[FABRIC_WHEEL_STEPS];
    struct event events[FABRIC_MAX_EVENTS];
};

struct timer {
    uint64_t due_ns;
    uint32_t event;
};

/* Pending events that wait for a time, not a step. The first two may be read without the lock. */
struct timers {
    _Atomic uint32_t count;
    _Atomic uint64_t earliest_ns;
    struct timer heap[FABRIC_MAX_EVENTS];
};

/* What rdma-core maps; a member's offset in the file is its mmap key. */
struct qp_memory {
    _Alignas(FABRIC_PAGE_BYTES) _Atomic uint32_t sq_doorbell;
    _Atomic uint32_t rq_doorbell;
    _Alignas(FABRIC_PAGE_BYTES) uint8_t sq[NIC_MAX_SQ_BYTES];
    _Alignas(FABRIC_PAGE_BYTES) struct rqe rq[NIC_MAX_RQ_DEPTH];
};

struct cq_memory {
    _Alignas(FABRIC_PAGE_BYTES) _Atomic uint32_t doorbell;
    _Alignas(FABRIC_PAGE_BYTES) struct cqe ring[NIC_MAX_SUB_CQS * NIC_MAX_CQ_DEPTH];
};

/* The padding before the rings is address space only. */
struct fabric { /* NOLINT(clang-analyzer-optin.performance.Padding) */
    pthread_mutex_t lock, pin_lock;
    _Alignas(64) struct softefa_knobs knobs;
    struct profile profile;
    uint32_t nics_per_host, host_count, open_contexts;
    uint32_t qp_end, mr_end; /* one past the highest index ever used */
    uint32_t mr_cursor;
    uint64_t pid_namespace;
    uint64_t next_collection_ns;
    uint32_t victims[SOFTEFA_FAULT_KINDS]; /* NIC index + 1, or 0 */
    uint32_t sends_to_swallow;
    uint32_t uplink_of[HOST_MAX_NICS]; /* by the N of efa_N */
    uint64_t wire_clock_ns;

    struct context contexts[FABRIC_MAX_CONTEXTS];
    struct pd pds[FABRIC_MAX_PDS];
    struct cq cqs[FABRIC_MAX_CQS];
    struct qp qps[FABRIC_MAX_QPS];
    struct hold holds[FABRIC_MAX_QPS];
    struct host hosts[FABRIC_MAX_NICS];
    struct nic nics[FABRIC_MAX_NICS]; /* host * nics_per_host + the N of efa_N */
    struct mr mrs[FABRIC_MAX_MRS];
    struct pin pins[FABRIC_MAX_MRS];
    struct schedule schedule;
    struct timers timers;
    struct qp_memory qp_memory[FABRIC_MAX_QPS];
    struct cq_memory cq_memory[FABRIC_MAX_CQS];
};

/* NULL until this process has created or attached the fabric. */
extern struct fabric *fabric;

#define INDEX_OF(object, table) ((uint32_t)((object)-fabric->table))

/* For the launcher. Returns 0 or an errno. */
int fabric_create(const char *directory);

/* Maps the fabric that the environment names; false, after saying why, if it cannot. */
bool fabric_attach(void);

/* Opens the attached fabric's file anew, to serve as a device file. */
int fabric_open_file(void);

/* This process's own descriptor of the file, which belongs to no context. */
int fabric_file(void);

void fabric_lock_mutex(pthread_mutex_t *mutex);
void fabric_lock(void);
bool fabric_trylock(void);
void fabric_unlock(void);

static inline uint64_t fabric_offset(const volatile void *member)
{
    return (uintptr_t)member - (uintptr_t)fabric;
}

static inline uint32_t knob_or(uint32_t knob, uint32_t usual)
{
    return knob ? knob : usual;
}

/* Zeroes a ring and reserves its pages, so that a full disk is an error and not a SIGBUS. */
bool fabric_prepare_ring(void *ring, size_t bytes);

void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
