/* SPDX-License-Identifier: BSD-3-Clause */
/* What a NIC offers: the limits that all share, and what differs between instance types. */
#ifndef SOFTEFA_PROFILE_H
#define SOFTEFA_PROFILE_H

#include <stdbool.h>
#include <stdint.h>

#include "descriptors.h"

enum {
    NIC_MAX_QPS = 256,
    NIC_MAX_PDS = 256,
    NIC_MAX_CQS = 512,
    NIC_MAX_MRS = 262144,
    NIC_MAX_AHS = 1024,
    NIC_MIN_SQ_DEPTH = 16,
    NIC_MAX_SQ_DEPTH = 4096,
    NIC_MAX_SQ_BYTES = NIC_MAX_SQ_DEPTH * WQE_BYTES,
    NIC_MAX_RQ_DEPTH = 32768,
    NIC_MAX_CQ_DEPTH = 32768,
    NIC_MAX_SUB_CQS = 2,
    NIC_MAX_RQ_SGES = 3,
    NIC_MAX_TX_BATCH = 16,
    NIC_MAX_SEND_BYTES = 8928,
    NIC_MAX_RDMA_BYTES = 1 << 30,
    /* In one registration with remote write: 4 GiB in pages of 4 KiB. */
    NIC_MAX_WRITE_PAGES = 1 << 20,
};
#define NIC_MAX_MR_BYTES (UINT64_C(96) << 30)

struct profile {
    char name[16];
    char summary[64];
    uint32_t part_id;
    uint32_t caps;    /* ABI_CAP_* */
    uint16_t sub_cqs; /* rings in each CQ */
    bool wide_wqes;
    uint32_t nics_per_uplink; /* consecutive NICs behind one PCIe root port */
};

/* The first is the default; an empty name ends the table. */
extern const struct profile profiles[];

/* NULL if there is none of that name. */
const struct profile *profile_find(const char *name);

#endif
