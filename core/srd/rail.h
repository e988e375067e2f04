/* SPDX-License-Identifier: BSD-3-Clause */
/* One NIC as the protocol sees it: a QP, its CQ, packet buffers, and the AH and MR caches. */
#ifndef EFAC_SRD_RAIL_H
#define EFAC_SRD_RAIL_H

#include "core/srd/buffers.h"
#include "core/srd/cq.h"
#include "core/srd/direct.h"
#include "core/srd/mr_cache.h"
#include "core/srd/negotiation.h"
#include "core/srd/remote.h"
#include "core/srd/status.h"

typedef struct efac_srd_config {
    struct ibv_context *context; /* the rail takes ownership */
    uint32_t qkey;
    uint32_t queue_limit;    /* the greatest depth of the send and the receive queue */
    bool deep_receive_queue; /* the receive queue may be twice as deep as that */
    unsigned busy_rails;     /* the rank's rails, or 0 if it expects no remote peer */
    efac_srd_hints hints;
    bool direct;                      /* drive the rings without verbs, where possible */
    bool wide_wqes;                   /* use 128-byte work requests, where possible */
    uint16_t withheld;                /* capabilities of the device that are not to be used */
    void (*notice)(const char *text); /* or NULL */
} efac_srd_config;

typedef struct efac_srd_destination {
    efac_srd_remote *remote;
    uint32_t qkey;
    uint16_t qpn;
} efac_srd_destination;

/* One send-queue slot. An inline packet is kept here until it completes, to resend it after RNR. */
typedef struct efac_srd_tx {
    struct efac_srd_tx *next;
    void *owner;              /* the caller's */
    const void *rdma_context; /* the caller's; NULL for a packet */
    efac_srd_buffer *buffer;  /* NULL when the packet is inline */
    uint32_t immediate;
    uint32_t size;
    uint16_t id; /* the slot's index in tx_slots */
    union {
        uint8_t inline_bytes[EFAC_WIDE_WQE_INLINE];
        void *rdma_operation; /* the caller's */
    };
} efac_srd_tx;

typedef struct efac_srd_rdma {
    struct ibv_sge local;
    uint64_t remote_address;
    uint32_t remote_key;
} efac_srd_rdma;

typedef struct efac_srd_rail {
    struct ibv_qp_ex *qp;
    efac_counters *counters;
    uint64_t bytes; /* of all work requests posted */
    efac_srd_tx *free_tx;
    uint32_t free_tx_count;
    uint32_t control_reserve; /* slots that only control packets may take */
    uint32_t inline_size;
    bool batch_open; /* work requests await the doorbell */
    bool direct;     /* the three rings below are in use, instead of verbs */
    efac_send_ring sq_ring;
    efac_ring rq_ring;
    efac_completion_ring cq_ring;
    efac_srd_buffers send_buffers;
    efac_srd_buffers receive_buffers;
    uint32_t receives_unposted;
    uint32_t receives_in_burst; /* since the CQ was last seen empty */
    efac_srd_cq cq;
    uint32_t sq_depth;
    uint32_t unsolicited_room; /* CQ entries beyond those that the two queues can fill */
    uint16_t capabilities;     /* the device's, as far as this QP was made to use them */
    uint8_t failure;           /* the status with which the NIC itself failed, or 0 */
    bool retired;              /* the NIC has failed, and the QP is destroyed */
    bool warned;               /* the user has been told of a failed path on this rail */
    efac_srd_tx *tx_slots;
    efac_srd_remotes remotes;
    efac_srd_device device;
    efac_mr_cache registrations;
} efac_srd_rail;

int efac_srd_rail_open(efac_srd_rail *rail, const efac_srd_config *config, efac_counters *counters,
                       efac_error *error);
/* Destroys the QP, after which the device touches no memory. Closing does this too. */
void efac_srd_rail_stop(efac_srd_rail *rail);
void efac_srd_rail_close(efac_srd_rail *rail);
/* The slot in use after `tx`, or with NULL the first. Do not take a slot during the walk. */
efac_srd_tx *efac_srd_next_in_flight(efac_srd_rail *rail, efac_srd_tx *tx);

#endif
