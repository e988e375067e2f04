/* SPDX-License-Identifier: BSD-3-Clause */
/* The entries of the device's send, receive and completion rings (little-endian). */
#ifndef SOFTEFA_DESCRIPTORS_H
#define SOFTEFA_DESCRIPTORS_H

#include <stdint.h>

enum operation {
    OP_SEND = 0,
    OP_READ = 1,
    OP_WRITE = 2,
};

/* What verbs reports as vendor_err. */
enum status {
    STATUS_OK = 0,
    STATUS_FLUSHED = 1,
    STATUS_INTERNAL_ERROR = 2,
    STATUS_UNSUPPORTED_OP = 3,
    STATUS_BAD_AH = 4,
    STATUS_BAD_LKEY = 5,
    STATUS_BAD_LENGTH = 6,
    STATUS_BAD_RKEY = 7,
    STATUS_REMOTE_ABORT = 8,
    STATUS_BAD_DEST_QP = 9,
    STATUS_RNR = 10,
    STATUS_RECEIVE_TOO_SHORT = 11,
    STATUS_BAD_RESPONSE = 12,
    STATUS_UNRESPONSIVE = 13,
    STATUS_UNKNOWN_PEER = 14,
    STATUS_UNREACHABLE = 15,
    STATUS_FEATURE_MISMATCH = 18,
    /* Outcomes of an attempt, which no completion carries. */
    STATUS_SWALLOWED = 256, /* acknowledged and dropped */
    STATUS_SILENCE,
};

enum {
    LKEY_MASK = 0xffffff,
    AH_UNKNOWN = 0xffff,
    GID_BYTES = 16,
};

struct wqe_buffer {
    uint32_t length;
    uint32_t key;
    uint64_t address;
};

enum {
    /* in wqe.kind */
    WQE_OPERATION_MASK = 0x0f,
    WQE_HAS_IMMEDIATE = 1 << 4,
    WQE_INLINE = 1 << 5,
    WQE_EXTENSION = 1 << 6,
    WQE_META = 1 << 7,
    /* in wqe.control */
    WQE_PHASE = 1 << 0,
    WQE_FIRST = 1 << 2,
    WQE_LAST = 1 << 3,
    WQE_SIGNALLED = 1 << 4,
};

enum {
    WQE_BYTES = 64,
    WQE_INLINE_BYTES = 32,
    WIDE_WQE_BYTES = 128,
    WIDE_WQE_INLINE_BYTES = 80,
    WQE_SEND_SGES = 2,
};

/* A wide entry. An ordinary one is its first WQE_BYTES. */
struct wqe {
    uint16_t request_id;
    uint8_t kind;
    uint8_t control;
    uint16_t dest_qpn;
    uint16_t length; /* bytes if inline, else buffers */
    uint32_t immediate;
    uint16_t ah;
    uint16_t hints;
    uint32_t qkey;
    uint8_t reserved[12];
    union {
        struct wqe_buffer buffers[WQE_SEND_SGES];
        uint8_t inline_data[WIDE_WQE_INLINE_BYTES];
        struct {
            struct wqe_buffer remote;
            union {
                struct wqe_buffer local;
                uint8_t inline_data[WIDE_WQE_INLINE_BYTES];
            };
        } rdma;
    };
};
_Static_assert(sizeof(struct wqe) == WIDE_WQE_BYTES, "send ring entry");

#define RQE_FIRST (UINT32_C(1) << 30)
#define RQE_LAST (UINT32_C(1) << 31)

struct rqe {
    uint64_t address;
    uint16_t request_id;
    uint16_t length;
    uint32_t key_and_flags;
};
_Static_assert(sizeof(struct rqe) == 16, "receive ring entry");

enum {
    CQE_PHASE = 1 << 0,
    CQE_SEND_QUEUE = 1 << 1,
    CQE_RECEIVE_QUEUE = 2 << 1,
    CQE_HAS_IMMEDIATE = 1 << 3,
    CQE_OPERATION_SHIFT = 4,
    CQE_UNSOLICITED = 1 << 7,
};

struct cqe {
    uint16_t request_id;
    uint8_t status;
    uint8_t flags;
    uint16_t qpn;
    /* The rest is for receives. */
    uint16_t length;
    uint16_t ah;
    uint16_t source_qpn;
    uint32_t immediate;
    union {
        uint16_t write_length_high;
        uint8_t source_gid[GID_BYTES];
    };
};
_Static_assert(sizeof(struct cqe) == 32, "completion ring entry");

static inline enum operation wqe_operation(const struct wqe *wqe)
{
    return (enum operation)(wqe->kind & WQE_OPERATION_MASK);
}

static inline const uint8_t *wqe_inline_data(const struct wqe *wqe)
{
    return wqe_operation(wqe) == OP_SEND ? wqe->inline_data : wqe->rdma.inline_data;
}

static inline uint32_t wqe_inline_capacity(uint32_t wqe_bytes)
{
    return wqe_bytes == WIDE_WQE_BYTES ? WIDE_WQE_INLINE_BYTES : WQE_INLINE_BYTES;
}

#endif
