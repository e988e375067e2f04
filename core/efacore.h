/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * libefacore: tagged messages and one-sided operations between processes, over shared memory and
 * EFA. Private to ompi-efa. Functions return 0 or a negated FI_E* code. Callbacks run with no lock
 * held and may call back in, unless their comment says otherwise.
 */
#ifndef EFAC_EFACORE_H
#define EFAC_EFACORE_H

#include "core/av/address.h"
#include "core/util/counters.h"
#include "core/util/error.h"
#include "core/util/page_watch.h"
#include "core/util/list.h"
#include "core/util/shared_memory.h"
#include "core/util/thread.h"

#include <rdma/fabric.h>

typedef struct efac_endpoint efac_endpoint;

/* ---- Opening and closing ---- */

#define EFAC_RENDEZVOUS_SIZE_MIN (1 * EFAC_KIB)
#define EFAC_RENDEZVOUS_SIZE_MAX (16 * EFAC_MIB)
#define EFAC_QUEUE_LIMIT_MIN 2
#define EFAC_QUEUE_LIMIT_MAX 1024
#define EFAC_ELEMENT_SIZE_MAX 32
#define EFAC_LOSSES_NAMED 4

#define EFAC_NO_NAME UINT64_MAX

typedef struct efac_callbacks {
    /*
     * Move the next `size` bytes of a buffer that has a packer, and return how many were moved.
     * Either may stop short of an element (at most EFAC_ELEMENT_SIZE_MAX bytes) that does not fit,
     * but unpack takes all of a message's `last` bytes. Must not call back in.
     */
    size_t (*pack)(void *packer, void *to, size_t size);
    size_t (*unpack)(void *packer, const void *from, size_t size, bool last);
    /* The event queue has something to read. */
    void (*events_ready)(efac_endpoint *endpoint);
    /* Warns the user of something that the job survives. Must not call back in. */
    void (*notice)(const char *text);
    /* Like `notice`, about a peer: "`what` PEER: `text`". */
    void (*notice_about)(const char *what, uint64_t name, const char *text);
    /* Names the peer that a posted receive waits for, or EFAC_NO_NAME. Must not call back in. */
    uint64_t (*name_of_source)(uint32_t context, int32_t rank);
    /* A receive has waited long for this peer. The owner should insert it and efac_check_on it. */
    void (*waited_long)(uint64_t name);
    /* Runs inside efac_progress, once for each efac_request_sample. */
    void (*sample)(void);
    /* The program has polled for a keepalive interval with no activity. Must not call back in. */
    void (*idle)(void);
    /* A datagram has come from the endpoint of that name. Must not call back in. */
    void (*datagram_arrived)(uint64_t name, const void *bytes, size_t size);
    /* Fills in each local rank's CPUs, if it is bound: a list such as "0-3,8", from malloc. */
    void (*local_bindings)(char **cpus, unsigned local_ranks);
} efac_callbacks;

/* libfabric's FI_RX_CQ_DATA mode: does a writedata consume one of the target's receives? */
typedef enum efac_rx_cq_data {
    EFAC_RX_CQ_DATA_AUTO, /* only where the device leaves no choice */
    EFAC_RX_CQ_DATA_ON,
    EFAC_RX_CQ_DATA_OFF,
} efac_rx_cq_data;

/* What a user may turn off. */
enum efac_feature {
    EFAC_FEATURE_RDMA_READ = 1 << 0,
    EFAC_FEATURE_RDMA_WRITE = 1 << 1,
    EFAC_FEATURE_WIDE_WQE = 1 << 2,
    EFAC_FEATURE_MR_CACHE = 1 << 3,
    EFAC_FEATURE_USERFAULTFD = 1 << 4,
    EFAC_FEATURE_HELPER_THREAD = 1 << 5,
    EFAC_FEATURE_LARGE_COPIES = 1 << 6,
};

/* Most fields are the MCA parameters of docs/parameters.md. */
typedef struct efac_config {
    efac_callbacks callbacks;
    uint64_t name; /* the owner's name for this process; peers use it in error messages */
    unsigned local_rank;
    unsigned local_ranks;
    bool expect_remote_peers;    /* if false, the device is rarely polled until a peer uses it */
    bool threaded;               /* several threads may call at once */
    const bool *threads_started; /* or NULL; turns true before a second thread's first call */
    unsigned disabled;           /* efac_feature */
    bool shm;
    bool cma;
    bool fast_overwrite; /* the processor copies into a ring without fetching its lines */
    bool direct_queues;
    bool rma; /* one-sided operations will be used */
    efac_rx_cq_data rx_cq_data;
    const char *devices; /* comma-separated names, or NULL for any */
    unsigned rails;      /* 1 to EFAC_RAILS_MAX */
    enum fi_av_type av_type;
    bool av_strict;
    size_t rendezvous_size;
    size_t unexpected_budget;
    size_t implicit_av_size;
    unsigned queue_limit; /* the depth of the device's queues, and so the size of its pools */
    unsigned close_timeout_ms;
    unsigned keepalive_interval_ms;
} efac_config;

typedef struct efac_info {
    const char *device;                    /* NULL when there is none ... */
    const char *why_no_device;             /* ... and then the cause and the fix */
    const char *rails[EFAC_RAILS_MAX + 1]; /* each rail's device, `device` first; then NULL */
    const char *why_these_devices;
    bool direct_queues;
    bool rdma_read;
    bool rdma_write;
    bool unsolicited_writes;
    bool wide_wqes;
    bool registers_buffers;  /* false where the kernel would hide them from a forked child */
    size_t packet_payload;   /* the largest message that is one packet of the device */
    size_t registered_bytes; /* in packet pools */
} efac_info;

typedef struct efac_lost_send {
    uint64_t peer; /* its name */
    uint32_t context;
    int32_t tag;
    size_t size;
    bool may_have_arrived; /* it left this rank, and nothing confirmed it */
} efac_lost_send;

/* Sends that no peer is known to have received. */
typedef struct efac_losses {
    size_t count;
    size_t named; /* how many of them are in `first` */
    efac_lost_send first[EFAC_LOSSES_NAMED];
} efac_losses;

typedef struct efac_close_report {
    efac_counters counters;
    efac_losses losses;
} efac_close_report;

typedef enum efac_close_mode {
    EFAC_CLOSE_DELIVER,     /* finish sends, and send again what a peer refused and waits for */
    EFAC_CLOSE_AFTER_ERROR, /* send nothing again: libfabric's resource management off */
} efac_close_mode;

/* Fills in the settings of a job that sets nothing. */
EFAC_EXPORT void efac_config_defaults(efac_config *config);
/*
 * Opens an endpoint, even without a device; efac_query then says why there is none. Returns
 * -FI_ENODATA when `rma` needs a mode that `rx_cq_data` does not offer.
 */
EFAC_EXPORT int efac_open(const efac_config *config, efac_endpoint **opened, efac_error *error);
/* Drains and frees the endpoint. Calls no completion callback. `report` may be NULL. */
EFAC_EXPORT void efac_close(efac_endpoint *endpoint, efac_close_mode mode,
                            efac_close_report *report);
/* Describes the devices and features in use. */
EFAC_EXPORT void efac_query(const efac_endpoint *endpoint, efac_info *info);
/* Returns the live counters, which last until closing. */
EFAC_EXPORT const efac_counters *efac_get_counters(const efac_endpoint *endpoint);
/* The same, for the owner to add to those that the core leaves alone. */
EFAC_EXPORT efac_counters *efac_owner_counters(efac_endpoint *endpoint);

/* Polls, sends what is queued and runs callbacks. Returns 0 if nothing happened. Never blocks. */
EFAC_EXPORT int efac_progress(efac_endpoint *endpoint);
/* Lets registrations be cached. `watch` must outlast the endpoint. */
EFAC_EXPORT void efac_keep_registrations(efac_endpoint *endpoint, const efac_page_watch *watch);
/* Drops the cached registrations of a range. Safe on any thread, and inside free() or munmap(). */
EFAC_EXPORT void efac_memory_released(efac_endpoint *endpoint, const void *base, size_t size);

/* ---- The helper thread ---- */

/*
 * Starts a thread that makes progress while nobody else does, and leaves the callbacks that may
 * call back in to the next other call. It sleeps while nothing is in flight and no memory is open
 * to peers, unless it `never_sleeps`. Returns 0 or a negated errno. Closing stops it too.
 */
EFAC_EXPORT int efac_start_helper(efac_endpoint *endpoint, bool never_sleeps);
EFAC_EXPORT void efac_stop_helper(efac_endpoint *endpoint);
/*
 * For an owner that has no helper and may stop calling: from now on EFAC_SEND_MAY_HOLD is ignored,
 * and a large message is read whole through the device, even from a new buffer.
 */
EFAC_EXPORT void efac_hold_nothing(efac_endpoint *endpoint);
/* Runs a blocking call on the helper, while this thread makes progress and runs callbacks. */
EFAC_EXPORT void efac_progress_during(efac_endpoint *endpoint, void (*call)(void *),
                                      void *argument);

/* ---- Addresses ---- */

/* Returns the address to publish; efac_address_size says how long it is. */
EFAC_EXPORT const efac_address *efac_own_address(const efac_endpoint *endpoint);
/* Gives a peer an fi_addr_t, the same each time. Sends nothing. */
EFAC_EXPORT int efac_av_insert(efac_endpoint *endpoint, const void *address, size_t size,
                               fi_addr_t *inserted, efac_error *error);
/* Makes the peer implicit again; operations under way finish. */
EFAC_EXPORT int efac_av_remove(efac_endpoint *endpoint, fi_addr_t address);
/* Finds the efac_config.name of the peer. */
EFAC_EXPORT int efac_av_name(efac_endpoint *endpoint, fi_addr_t address, uint64_t *name);
/*
 * Says whether the peers named `first` to `last` are still needed. One that is not is forgotten as
 * soon as it has ended, and its fi_addr_t is then invalid. Runs no callback.
 */
EFAC_EXPORT void efac_av_set_needed(efac_endpoint *endpoint, uint64_t first, uint64_t last,
                                    bool needed);
/*
 * Sends a peer a keepalive. If the peer has failed, instead fails the receives that have waited
 * long for it, and returns its failure.
 */
EFAC_EXPORT int efac_check_on(efac_endpoint *endpoint, fi_addr_t address);
/* Does this failure prove that the peer has ended? Most other failures leave that open. */
static inline bool efac_failure_is_an_end(int code)
{
    return code == -FI_ECONNRESET || code == -FI_ENOENT;
}
/* Queues the error event of a failed peer, unless it has had one. */
EFAC_EXPORT void efac_report_failure(efac_endpoint *endpoint, fi_addr_t address);
/* Says which sends are lost so far, those to peers that have had an error event included. */
EFAC_EXPORT void efac_query_losses(efac_endpoint *endpoint, efac_losses *losses);

/* ---- Matched messages ---- */

#define EFAC_CONTEXT_LIMIT (UINT32_C(1) << 20)
#define EFAC_ANY_RANK (-1)
/* A send with this rank is not counted as lost if its peer has ended. */
#define EFAC_EXPENDABLE_RANK INT32_MAX
#define EFAC_ANY_TAG (-1) /* matches no negative tag */

enum efac_send_flag {
    EFAC_SEND_SYNC = 1 << 0,     /* complete only once matched */
    EFAC_SEND_MAY_HOLD = 1 << 1, /* nonblocking: may wait briefly, to share a packet */
};

typedef struct efac_envelope {
    uint32_t context;
    uint32_t flags; /* efac_send_flag */
    int32_t rank;   /* the sender's */
    int32_t tag;
} efac_envelope;

/* Where a request's data lies. */
typedef enum efac_memory {
    EFAC_MEMORY_HOST,
    EFAC_MEMORY_GPU, /* only callers pack and unpack it, in large pieces; no EFAC_SEND_MAY_HOLD */
} efac_memory;

typedef struct efac_request efac_request;
typedef struct efac_message efac_message;

/* The caller's memory, lent to the core from the call until `complete`. */
struct efac_request {
    efac_envelope envelope; /* a receive's wildcards are replaced with what matched */
    void *buffer;
    size_t size;
    void *packer; /* if set, the data moves through pack or unpack and `buffer` is unused */
    void (*complete)(efac_request *request);

    size_t received;
    int status;     /* 0, -FI_ETRUNC, -FI_ECANCELED, or the peer's failure */
    uint8_t memory; /* efac_memory; the caller sets it with a `packer`, which needs a `size` */

    /* Private to the core. */
    uint8_t awaits_match; /* 0, or the age of a posted receive; see ep/watchdog.c */
    efac_list link;
    union {
        uint64_t index_order;     /* of a receive in the matcher's index */
        struct efac_tx_op *tx_op; /* of a send that has begun */
    };
    struct efac_bounce *bounce; /* for GPU memory */
};

typedef struct efac_probe_result {
    int32_t rank;
    int32_t tag;
    size_t size;
} efac_probe_result;

/* Sends at once, without a request, or returns false and does nothing. Not for EFAC_SEND_SYNC. */
EFAC_EXPORT bool efac_try_send(efac_endpoint *endpoint, fi_addr_t destination,
                               efac_envelope envelope, const void *buffer, size_t size);
/* Starts a send, which may complete at once. Fails only for an address that strict mode refuses. */
EFAC_EXPORT int efac_send(efac_endpoint *endpoint, fi_addr_t destination, efac_request *request);
/* Posts a receive, which may complete at once. */
EFAC_EXPORT void efac_receive(efac_endpoint *endpoint, efac_request *request);
/* Completes a receive with -FI_ECANCELED. Returns false if it has been matched. */
EFAC_EXPORT bool efac_cancel_receive(efac_endpoint *endpoint, efac_request *request);
/* MPI_Iprobe, or with `claimed` MPI_Improbe, which takes the message out of matching. */
EFAC_EXPORT bool efac_probe(efac_endpoint *endpoint, efac_envelope pattern,
                            efac_probe_result *result, efac_message **claimed);
/* Receives the message that efac_probe claimed. */
EFAC_EXPORT void efac_receive_claimed(efac_endpoint *endpoint, efac_message *claimed,
                                      efac_request *request);
/* Throws away a context's unexpected messages. Their sends complete. */
EFAC_EXPORT void efac_discard_unexpected(efac_endpoint *endpoint, uint32_t context);
/* Frees a context's queues if they are empty. */
EFAC_EXPORT void efac_release_context(efac_endpoint *endpoint, uint32_t context);

/* ---- One-sided operations ---- */

enum efac_access {
    EFAC_REMOTE_READ = 1 << 0,
    EFAC_REMOTE_WRITE = 1 << 1,
    EFAC_REMOTE_ATOMIC = 1 << 2,
};

/* All that a peer needs to reach a region. Plain data, to be sent as it is. */
typedef struct efac_key {
    uint64_t base;
    uint64_t size;
    uint32_t region;
    uint32_t access;
    uint8_t device_access;   /* the part of `access` that the device serves with `device` alone */
    uint8_t part_access;     /* the same with efac_part_keys too, if the region is in parts */
    uint16_t part_mib;       /* the size of each part but the last; 0 if the region is whole */
    efac_device_keys device; /* of the first part */
} efac_key;

/*
 * A region too large for one registration is registered in parts. These are the keys of its parts
 * after the first, in order, each with one for every rail in device.rails. Plain data too.
 */
typedef struct efac_part_keys {
    uint32_t key[48];
} efac_part_keys;

typedef enum efac_rma_operation {
    EFAC_PUT,
    EFAC_WRITEDATA, /* a put that gives the target an event, after the data */
    EFAC_GET,
    /* Atomics work on 4 or 8 bytes, and store the old value in `buffer` unless it is NULL. */
    EFAC_ATOMIC_ADD,
    EFAC_ATOMIC_AND,
    EFAC_ATOMIC_OR,
    EFAC_ATOMIC_XOR,
    EFAC_ATOMIC_LOGICAL_AND,
    EFAC_ATOMIC_LOGICAL_OR,
    EFAC_ATOMIC_LOGICAL_XOR,
    EFAC_ATOMIC_SWAP,
    EFAC_ATOMIC_COMPARE_SWAP,
    EFAC_RMA_OPERATIONS
} efac_rma_operation;

/*
 * Of `request`, set buffer, size and complete. Completion is remote: the data is at the target.
 * The status is -FI_EACCES for an operation outside what the target has registered.
 */
typedef struct efac_rma {
    efac_request request;
    efac_rma_operation operation;
    uint32_t data; /* a writedata's CQ data */
    uint64_t address;
    efac_key key;
    const void *part_keys; /* the efac_part_keys, unaligned, or NULL; read only while starting */
    uint64_t operand;
    uint64_t compare;
} efac_rma;

/* Opens memory to peers; packets serve what the device will not. Fails only with -FI_ENOSPC. */
EFAC_EXPORT int efac_register(efac_endpoint *endpoint, void *base, size_t size, unsigned access,
                              efac_key *key);
/* Fills in the further keys of a region of this endpoint. Without them its parts need packets. */
EFAC_EXPORT void efac_query_part_keys(efac_endpoint *endpoint, const efac_key *key,
                                      efac_part_keys *keys);
/* Closes the memory to peers again. */
EFAC_EXPORT void efac_deregister(efac_endpoint *endpoint, const efac_key *key);
/* Makes the address handle that lets a peer's RDMA in, if the device has one to spare. */
EFAC_EXPORT void efac_admit(efac_endpoint *endpoint, fi_addr_t peer);
/* Starts an operation, unordered with others. May complete at once. Fails for a bad argument. */
EFAC_EXPORT int efac_rma_start(efac_endpoint *endpoint, fi_addr_t target, efac_rma *rma);

/* ---- Active messages ---- */

/*
 * Messages reach the peer's handler exactly once and in order. Those that share a packet come in
 * one piece, so each must say how long it is. The handler may run on the helper thread, and runs
 * under the endpoint's lock, so that lock guards the owner's state too. The calls of this section
 * need it held, and no other call may be made meanwhile.
 */
EFAC_EXPORT void efac_am_enter(efac_endpoint *endpoint);
/* Releases the lock, and runs the callbacks that are due. Not for a handler. */
EFAC_EXPORT void efac_am_leave(efac_endpoint *endpoint);

#define EFAC_AM_SIZE_MAX (8 * EFAC_KIB)

/* Returns false if the messages are malformed. `bytes` may have any alignment. */
typedef bool efac_am_handler(fi_addr_t source, const uint8_t *bytes, size_t size);

/* How a peer is reached. */
typedef struct efac_route {
    uint16_t message_max;  /* the same at both ends, and a multiple of 8 */
    uint8_t device_access; /* the efac_access that RDMA can serve */
    bool is_self;
    bool is_shm;
    bool writedata_is_one_trip; /* the RDMA write itself can carry the CQ data */
} efac_route;

/* Sets the handler, or with NULL drops messages. */
EFAC_EXPORT void efac_am_listen(efac_endpoint *endpoint, efac_am_handler *handler);
EFAC_EXPORT efac_route efac_am_route(efac_endpoint *endpoint, fi_addr_t address);
/*
 * Returns room for a message, to be filled and committed before any other call. One that `may_hold`
 * waits to share a packet, until the next progress call at most. What the link refuses is queued
 * without limit.
 */
EFAC_EXPORT uint8_t *efac_am_begin(efac_endpoint *endpoint, fi_addr_t destination, size_t size,
                                   bool may_hold);
EFAC_EXPORT void efac_am_commit(efac_endpoint *endpoint);
/* Has a caller, never the helper, run the request's `complete` once the lock is released. */
EFAC_EXPORT void efac_am_complete_later(efac_endpoint *endpoint, efac_request *request);
/* As efac_admit. */
EFAC_EXPORT void efac_am_admit(efac_endpoint *endpoint, fi_addr_t address);
/*
 * For a peer that is waited for: returns its failure and queues the error event, or 0. Sends a
 * keepalive if the peer has been quiet for the interval, and then restarts `quiet_since_us`.
 */
EFAC_EXPORT int efac_am_check_on(efac_endpoint *endpoint, fi_addr_t address,
                                 uint64_t *quiet_since_us);

/* ---- Inspection ---- */

/*
 * The calls from here to the event queue need the endpoint's lock. A caller takes it as for active
 * messages. One further thread, the *guest*, may take it with these while there is a helper.
 */
EFAC_EXPORT void efac_guest_enter(efac_endpoint *endpoint);
EFAC_EXPORT void efac_guest_leave(efac_endpoint *endpoint);

/* Changes with whatever the program sends, receives or completes, but not with keepalives. */
EFAC_EXPORT uint64_t efac_activity(efac_endpoint *endpoint);
/* Has the program's next poll run the `sample` callback. */
EFAC_EXPORT void efac_request_sample(efac_endpoint *endpoint);

/* What holds up the traffic to a peer. */
typedef enum efac_hindrance {
    EFAC_PEER_ENDED,
    EFAC_PEER_UNREACHABLE,
    EFAC_PATH_LOST, /* the peer is reached over other rails */
    EFAC_THROTTLED,
    EFAC_PEER_FULL, /* its ring or its receive queue */
    EFAC_UNACKNOWLEDGED,
    EFAC_HINDRANCES
} efac_hindrance;

/* Each function is optional, and must not call back in. */
typedef struct efac_inspector {
    void (*posted)(void *context, const efac_request *receive);
    void (*unfinished_send)(void *context, uint64_t peer, const efac_request *send);
    /* Returns false to skip the rest of that queue, which is visited from the oldest. */
    bool (*unexpected)(void *context, efac_envelope envelope, size_t size);
    void (*hindered)(void *context, uint64_t peer, efac_hindrance hindrance);
} efac_inspector;

EFAC_EXPORT void efac_inspect(efac_endpoint *endpoint, const efac_inspector *inspector,
                              void *context);
/* Is nothing queued, in flight or half done, so that only a peer or a call can change anything? */
EFAC_EXPORT bool efac_is_settled(efac_endpoint *endpoint);

/* Bytes so far, headers included. */
typedef struct efac_traffic {
    uint64_t inbox_bytes; /* read from shared memory */
    unsigned rail_count;
    struct {
        const char *device;
        const char *sysfs_path;
        uint64_t bytes; /* sent, written or read by this endpoint */
        bool is_lost;
    } rails[EFAC_RAILS_MAX];
} efac_traffic;

EFAC_EXPORT void efac_query_traffic(efac_endpoint *endpoint, efac_traffic *traffic);

/* ---- Datagrams ---- */

/*
 * Single packets over the device, for the guest. They belong to no connection, so neither their
 * arrival nor their failure changes what the endpoint knows of a peer.
 */
#define EFAC_DATAGRAM_SIZE_MAX (8 * EFAC_KIB)

/* `status` is 0, -FI_EAGAIN if either end had no room, or what a peer's failure would be. */
typedef void efac_datagram_report(uint64_t name, int status);

/* Queues a copy for the first working rail from `rail` on. Returns false if none leads there. */
EFAC_EXPORT bool efac_send_datagram(efac_endpoint *endpoint, const efac_address *to, unsigned rail,
                                    const void *bytes, size_t size);
/*
 * Posts what is queued, and reports what has ended. If `polls`, first polls the device, and leaves
 * all but datagrams and send completions to the program. Returns whether any is still under way.
 */
EFAC_EXPORT bool efac_serve_datagrams(efac_endpoint *endpoint, bool polls,
                                      efac_datagram_report *report);
/* Grows while the program or the helper polls. Needs no lock. */
EFAC_EXPORT unsigned efac_poll_count(const efac_endpoint *endpoint);

/* ---- The event queue, read as libfabric's CQ is ---- */

typedef struct efac_event {
    uint64_t flags; /* FI_* completion flags */
    size_t length;
    uint64_t data;
} efac_event;

typedef struct efac_error_event {
    int code;
    efac_error error;
} efac_error_event;

/*
 * Reads events, and their sources unless `sources` is NULL. Returns how many, -FI_EAGAIN if there
 * is none, or -FI_EAVAIL if an error is next.
 */
EFAC_EXPORT ssize_t efac_events_read_from(efac_endpoint *endpoint, efac_event *events,
                                          size_t capacity, fi_addr_t *sources);
/* Reads the error that is next. Returns 1, or -FI_EAGAIN. `source` may be NULL. */
EFAC_EXPORT ssize_t efac_events_read_error(efac_endpoint *endpoint, efac_error_event *event,
                                           fi_addr_t *source);

#endif
