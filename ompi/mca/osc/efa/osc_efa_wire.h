/* SPDX-License-Identifier: BSD-3-Clause */
/* The active messages of osc/efa; see docs/internals/windows.md. */
#ifndef OMPI_OSC_EFA_WIRE_H
#define OMPI_OSC_EFA_WIRE_H

#include "opal/mca/btl/efa/btl_efa_windows.h"

#include "ompi/op/op.h"

typedef enum ompi_osc_efa_message_type {
    /* Requests: served in order, so those behind a LOCK wait with it, and answered by an ACK. */
    OMPI_OSC_EFA_ACCESS = 1, /* a put, get or accumulate, or a fragment of one */
    OMPI_OSC_EFA_LAYOUT,     /* describes a derived datatype, or goes on describing it */
    OMPI_OSC_EFA_LOOKUP,     /* asks for the KEY of some memory */
    OMPI_OSC_EFA_LOCK,
    OMPI_OSC_EFA_UNLOCK,

    /* The rest are acted on as they arrive. */
    OMPI_OSC_EFA_ACK,       /* says how far the requests have been served */
    OMPI_OSC_EFA_DATA,      /* answers an ACCESS that fetches */
    OMPI_OSC_EFA_KEY,       /* answers a LOOKUP */
    OMPI_OSC_EFA_FORGET,    /* a region whose key was given out is being detached */
    OMPI_OSC_EFA_FORGOTTEN, /* answers FORGET */
    OMPI_OSC_EFA_INSIST,    /* a waiting shared LOCK no longer gives way to exclusive ones */
    OMPI_OSC_EFA_POST,      /* MPI_Win_post */
    OMPI_OSC_EFA_COMPLETE,  /* MPI_Win_complete */
    OMPI_OSC_EFA_BARRIER,   /* one step of a fence, or of MPI_Win_free */
    OMPI_OSC_EFA_NOTICE,    /* stands in for the notice of a writedata that has failed */
    OMPI_OSC_EFA_GONE,      /* answers an ACCESS or a LOCK for a window that has been freed */
} ompi_osc_efa_message_type;

static inline bool ompi_osc_efa_is_request(ompi_osc_efa_message_type type)
{
    return type < OMPI_OSC_EFA_ACK;
}

/* A header's flags, whose meaning follows its type. */
enum {
    OMPI_OSC_EFA_FETCHES = 1 << 0,       /* ACCESS: send back what was there before */
    OMPI_OSC_EFA_NOTIFIES = 1 << 1,      /* ACCESS: count it for btl_efa_put_notify ... */
    OMPI_OSC_EFA_LAST_FRAGMENT = 1 << 2, /* ... and the put too */
    OMPI_OSC_EFA_EXCLUSIVE = 1 << 0,     /* LOCK */
    OMPI_OSC_EFA_INSISTS = 1 << 1,       /* LOCK: as if an INSIST followed */
    OMPI_OSC_EFA_REFUSED = 1 << 0,       /* ACK and DATA: an access was outside the window */
    OMPI_OSC_EFA_ISSUED =
        1 << 0, /* BARRIER: some rank has started operations since the last fence */
    OMPI_OSC_EFA_BROKEN = 1 << 1, /* BARRIER: some rank is lost */
};

typedef struct ompi_osc_efa_header {
    uint64_t window;
    int32_t rank;  /* the sender's */
    uint16_t size; /* of the body, which is then padded to a multiple of 8 */
    uint8_t type;
    uint8_t flags;
} ompi_osc_efa_header;

/* What an ACCESS does: an ompi_op_type, or one of these. A put is OMPI_OP_REPLACE. */
#define OMPI_OSC_EFA_NO_OP OMPI_OP_NULL
#define OMPI_OSC_EFA_COMPARE_SWAP OMPI_OP_NUM_OF_TYPES

#define OMPI_OSC_EFA_LAYOUT_SLOTS 16
#define OMPI_OSC_EFA_CONTIGUOUS UINT8_MAX

/*
 * With a layout, 8 bytes follow that say where in the packed data the fragment begins. Then comes
 * the operand: nothing for OMPI_OSC_EFA_NO_OP, and for OMPI_OSC_EFA_COMPARE_SWAP the new value and
 * the expected one.
 */
typedef struct ompi_osc_efa_access {
    uint64_t offset; /* in bytes from the window's base, which is 0 for a dynamic one */
    uint32_t size;   /* packed */
    uint8_t op;
    uint8_t element; /* the id of a reduction's predefined datatype */
    uint8_t layout;  /* its slot, or OMPI_OSC_EFA_CONTIGUOUS */
    uint8_t reserved;
} ompi_osc_efa_access;

static inline bool ompi_osc_efa_is_reduction(unsigned op)
{
    return op != OMPI_OSC_EFA_NO_OP && op != OMPI_OP_REPLACE && op != OMPI_OSC_EFA_COMPARE_SWAP;
}

static inline size_t ompi_osc_efa_operand_size(const ompi_osc_efa_access *access)
{
    return access->op == OMPI_OSC_EFA_NO_OP
               ? 0
               : (access->op == OMPI_OSC_EFA_COMPARE_SWAP ? 2 : 1) * (size_t)access->size;
}

/* Nodes follow. The header's flags hold the slot. */
typedef struct ompi_osc_efa_layout_part {
    uint32_t first;
    uint32_t total;
} ompi_osc_efa_layout_part;

/* A LOOKUP's and a FORGET's body. Only dynamic windows heed a LOOKUP's. */
typedef struct ompi_osc_efa_span {
    uint64_t address;
    uint64_t size;
} ompi_osc_efa_span;

typedef struct ompi_osc_efa_key {
    mca_btl_base_registration_handle_t handle;
    uint32_t number; /* the target's for the origin, to be put in notices */
    uint32_t displacement_unit;
} ompi_osc_efa_key;

/* A notice is the origin's number above the put's serial number. */
#define OMPI_OSC_EFA_SERIAL_BITS 8
#define OMPI_OSC_EFA_NUMBERS (UINT32_C(1) << (OPAL_BTL_EFA_NOTICE_BITS - OMPI_OSC_EFA_SERIAL_BITS))
#define OMPI_OSC_EFA_NOTICES_PER_EPOCH 64

static inline size_t ompi_osc_efa_message_size(size_t body_size)
{
    return sizeof(ompi_osc_efa_header) + efac_align_up(body_size, sizeof(uint64_t));
}

/* Requests are counted by their cost: their size, and for one that fetches this much more. */
static inline size_t ompi_osc_efa_fetch_cost(size_t size)
{
    return size + EFAC_CACHE_LINE;
}

/* What is left of a message's body. */
typedef struct ompi_osc_efa_body {
    const uint8_t *bytes;
    size_t size;
} ompi_osc_efa_body;

/* Takes a fixed-size part off the front. Returns false if it is not all there. */
static inline bool ompi_osc_efa_take(ompi_osc_efa_body *body, void *part, size_t size)
{
    bool whole = body->size >= size;
    if (whole) {
        memcpy(part, body->bytes, size);
        *body = (ompi_osc_efa_body){body->bytes + size, body->size - size};
    }
    return whole;
}

#endif
