/* SPDX-License-Identifier: BSD-3-Clause */
/* The state of windows and of their peers, and an operation on its way in. */
#ifndef OMPI_OSC_EFA_STATE_H
#define OMPI_OSC_EFA_STATE_H

#include "ompi/mca/osc/efa/osc_efa_layout.h"
#include "ompi/mca/osc/efa/osc_efa_wire.h"

#include "ompi/mca/osc/osc.h"
#include "ompi/request/request.h"
#include "ompi/win/win.h"
#include "opal/class/opal_hash_table.h"
#include "opal/class/opal_pointer_array.h"

/* What a call returns when a rank that it needs is lost, as in the MTL. */
#define OMPI_OSC_EFA_ERR_LOST MPI_ERR_OTHER

typedef struct ompi_osc_efa_window ompi_osc_efa_window;
typedef struct ompi_osc_efa_peer ompi_osc_efa_peer;

/* Memory that is open to RDMA: our own, or a peer's whose key we have. */
typedef struct ompi_osc_efa_region {
    ompi_osc_efa_span span; /* first, so that a span serves to search a tree of regions */
    mca_btl_base_registration_handle_t handle;
    bool is_exposed;
    /* Of an attached region: the peers that have been given its key. */
    ompi_osc_efa_peer **holders;
    size_t holder_count;
    size_t holder_capacity;
} ompi_osc_efa_region;

typedef enum ompi_osc_efa_lock_state {
    OMPI_OSC_EFA_UNLOCKED,
    OMPI_OSC_EFA_LOCK_ASSUMED,   /* MPI_MODE_NOCHECK: the target knows nothing of it */
    OMPI_OSC_EFA_LOCK_REQUESTED, /* it is ours once the request is answered */
} ompi_osc_efa_lock_state;

/* Our access to a peer. A *mark* is the value of `sent` just after some request. */
typedef struct ompi_osc_efa_origin {
    uint64_t sent; /* the cost of all requests */
    uint64_t answered;
    uint64_t operation_mark;
    uint64_t fetch_mark;
    uint64_t lookup_mark;
    uint64_t lock_mark;
    efac_list fetches; /* in the order sent */
    int error;         /* for the next call that completes operations */

    efac_list rdmas; /* in the order started */
    uint64_t rdmas_started;
    uint32_t rdma_count;
    uint32_t unnoticed_rdmas;
    uint32_t direct_operations; /* small ones still to go by CMA, since the peer was slow */
    uint32_t number;            /* the peer's for us */
    uint8_t notice_serial;
    uint8_t notices; /* in this epoch */

    uint8_t lock; /* ompi_osc_efa_lock_state */
    bool may_insist;
    efac_list locked; /* in the window's `locked` */
    bool is_started;  /* it is in the group of MPI_Win_start */
    bool awaits_post;
    uint32_t posts;

    uint32_t displacement_unit;
    ompi_osc_efa_region *region;   /* the one last used */
    void *regions;                 /* a tsearch tree */
    ompi_osc_efa_layout **layouts; /* by slot, as described to the peer; or NULL */
    uint8_t layouts_replaced;
} ompi_osc_efa_origin;

/* A peer's access to us. */
typedef struct ompi_osc_efa_target {
    uint64_t served; /* the cost of all requests */
    uint64_t acknowledged;
    bool refused; /* for the next ACK */

    efac_list holding; /* in the window's `holders` */
    uint8_t lock_flags;
    efac_list waiting; /* in the window's `waiting`, and meanwhile its requests are parked */
    uint8_t *parked;
    size_t parked_size;
    size_t parked_capacity;

    bool is_exposed;       /* it is in the group of MPI_Win_post */
    uint8_t notice_serial; /* of the first put of this epoch */
    uint8_t notices_expected;
    uint64_t notices; /* a bit for each put of this epoch that has landed */
    uint32_t completes;
    int32_t number; /* ours for it, or -1 */

    uint64_t forgets; /* sent */
    uint64_t forgets_answered;
    ompi_osc_efa_layout **layouts; /* by slot, as described by the peer; or NULL */
    uint32_t valid_layouts;        /* a bit for each slot */
} ompi_osc_efa_target;

/* A rank of a window. There is one only for those that we have heard from or touched. */
struct ompi_osc_efa_peer {
    ompi_osc_efa_window *window;
    fi_addr_t address;
    int rank;
    efac_route route;
    bool is_lost;
    uint8_t barriers;       /* BARRIER messages not yet taken ... */
    uint32_t barrier_flags; /* ... and their flags, the oldest in the lowest byte */
    uint32_t waiters;
    uint64_t quiet_since_us; /* 0 if it has been heard from since the last review */
    efac_list link;          /* in the window's `peers` */
    efac_list busy;          /* in the window's `busy`, at least while something is awaited */
    ompi_osc_efa_origin origin;
    ompi_osc_efa_target target;
};

/* The group of an epoch. It is kept afterwards, since the next one mostly has the same. */
typedef struct ompi_osc_efa_group {
    ompi_group_t *group;
    ompi_osc_efa_peer **peers;
    int size;
    bool is_open;
} ompi_osc_efa_group;

struct ompi_osc_efa_window {
    ompi_osc_base_module_t super;
    ompi_win_t *win;
    ompi_communicator_t *comm;
    uint64_t id; /* the same on all ranks */
    efac_list link;
    int rank;
    int size;
    bool is_dynamic;
    bool is_allocated;
    uint32_t displacement_unit;
    uint32_t common_unit;    /* if all ranks have the same displacement unit; otherwise 0 */
    uint64_t smallest_size;  /* of any rank's memory */
    ompi_osc_efa_region own; /* empty in a dynamic window */
    void *attached;          /* a tsearch tree of regions */
    const void **empty_attachments;
    size_t empty_count;
    size_t empty_capacity;

    opal_hash_table_t peers_by_rank;
    ompi_osc_efa_peer *last_peer;
    efac_list peers;
    efac_list busy;

    bool is_broken; /* a barrier has lost a rank, so none waits any more */
    bool is_fenced;
    bool has_issued;  /* operations since the last fence */
    uint8_t lock_all; /* ompi_osc_efa_lock_state */
    efac_list locked;
    ompi_osc_efa_group started;
    ompi_osc_efa_group posted;

    /* The lock on our memory. */
    bool is_held_exclusively;
    efac_list holders;
    efac_list waiting;
};

/* What all windows share. */
typedef struct ompi_osc_efa_state {
    opal_btl_efa_windows *btl;
    efac_counters *counters;
    efac_list windows;
    opal_hash_table_t windows_by_id;
    ompi_osc_efa_window *last_window;
    opal_pointer_array_t peers_by_number;
    uint64_t unanswered; /* the cost of requests */
    size_t rdma_count;
    efac_list spare_rdmas;
    const ompi_osc_efa_peer *awaited; /* during a pause */
} ompi_osc_efa_state;

extern ompi_osc_efa_state ompi_osc_efa;

typedef struct ompi_osc_efa_request_t {
    ompi_request_t super;
    efac_request deferred;
} ompi_osc_efa_request_t;

typedef enum ompi_osc_efa_epoch {
    OMPI_OSC_EFA_PASSIVE,
    OMPI_OSC_EFA_STARTED,
    OMPI_OSC_EFA_FENCED,
} ompi_osc_efa_epoch;

/* One call of MPI's, in bytes. */
typedef struct ompi_osc_efa_operation {
    ompi_osc_efa_buffer operand;
    ompi_osc_efa_buffer result;
    ompi_osc_efa_buffer target; /* its base is an offset in the window */
    const void *expected;       /* by a compare-and-swap */
    size_t size;                /* packed */
    size_t operand_size;        /* what lies beyond is only fetched */
    uint8_t op;
    uint8_t element;
    uint8_t element_size; /* fragments hold whole elements */
    bool fetches;
    bool is_atomic;
    ompi_osc_efa_epoch epoch;
    ompi_osc_efa_request_t **request; /* or NULL; set unless it completes at once */
} ompi_osc_efa_operation;

#endif
