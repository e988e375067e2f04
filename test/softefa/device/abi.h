/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The EFA driver's part of the uverbs commands. Described here because the <rdma/efa-abi.h> of
 * older distributions lacks the later fields.
 */
#ifndef SOFTEFA_ABI_H
#define SOFTEFA_ABI_H

#include <stdint.h>

enum {
    ABI_UVERBS_VERSION = 6,
    ABI_DRIVER_VERSION = 1,
    ABI_PCI_VENDOR = 0x1d0f,
    ABI_CHAR_MAJOR = 231,
    ABI_FIRST_CHAR_MINOR = 192,
};

enum {
    ABI_UDATA_QUERY_DEVICE = 1 << 0,
    ABI_UDATA_CREATE_AH = 1 << 1,
};

struct abi_context_reply {
    uint32_t comp_mask;
    uint32_t commands_with_udata;
    uint16_t sub_cqs;
    uint16_t inline_bytes;
    uint32_t max_sq_bytes;
    uint16_t max_tx_batch;
    uint16_t min_sq_depth;
    uint16_t wide_inline_bytes;
    uint16_t reserved;
};

enum {
    ABI_CAP_READ = 1 << 0,
    ABI_CAP_RNR_RETRY = 1 << 1,
    ABI_CAP_SGID = 1 << 3,
    ABI_CAP_WRITE = 1 << 5,
    ABI_CAP_UNSOLICITED_WRITE = 1 << 6,
};

struct abi_device_reply {
    uint32_t comp_mask;
    uint32_t max_sq_depth;
    uint32_t max_rq_depth;
    uint16_t max_sq_sges;
    uint16_t max_rq_sges;
    uint32_t max_rdma_bytes;
    uint32_t caps;
};

/* The reply to both ALLOC_PD and CREATE_AH. */
struct abi_number_reply {
    uint32_t comp_mask;
    uint16_t number;
    uint16_t reserved;
};

enum {
    ABI_CQ_WITH_SGID = 1 << 1
};

struct abi_cq_request {
    uint32_t comp_mask;
    uint32_t entry_bytes;
    uint16_t sub_cqs;
    uint8_t flags;
    uint8_t reserved[5];
};

enum {
    ABI_CQ_REPLY_HAS_DOORBELL = 1 << 0
};

struct abi_cq_reply {
    uint32_t comp_mask;
    uint32_t reserved;
    uint64_t ring_key;
    uint64_t ring_bytes;
    uint16_t number;
    uint16_t reserved2;
    uint32_t doorbell_offset;
    uint64_t doorbell_key;
};

enum {
    ABI_QP_TYPE_SRD = 0
};
enum {
    ABI_QP_UNSOLICITED_WRITE = 1 << 0
};

struct abi_qp_request {
    uint32_t comp_mask;
    uint32_t rq_bytes;
    uint32_t sq_bytes;
    uint32_t type;
    uint16_t flags;
    uint8_t service_level;
    uint8_t reserved[5];
};

struct abi_qp_reply {
    uint32_t comp_mask;
    uint32_t rq_doorbell_offset;
    uint32_t sq_doorbell_offset;
    uint32_t sq_offset;
    uint64_t rq_key;
    uint64_t rq_bytes;
    uint64_t rq_doorbell_key;
    uint64_t sq_doorbell_key;
    uint64_t sq_key;
    uint16_t send_sub_cq;
    uint16_t recv_sub_cq;
    uint32_t reserved;
};

#endif
