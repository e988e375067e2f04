/* SPDX-License-Identifier: BSD-3-Clause */
/* An open EFA device, and what it can do. */
#ifndef EFAC_SRD_DEVICE_H
#define EFAC_SRD_DEVICE_H

#include "core/util/error.h"

#include <infiniband/efadv.h>
#include <stdint.h>

/* What both the device and this build's rdma-core can do. Peers see these bits. */
enum efac_srd_capability {
    EFAC_SRD_PRESENT = 1 << 0,
    EFAC_SRD_READ = 1 << 1,
    EFAC_SRD_WRITE = 1 << 2,
    EFAC_SRD_UNSOLICITED = 1 << 3,
    EFAC_SRD_FIRST_GENERATION = 1 << 4,   /* its RDMA does not work with later generations */
    EFAC_SRD_WRITEDATA_CONSUMES = 1 << 5, /* of a QP: the alternative to EFAC_SRD_UNSOLICITED */
};

typedef struct efac_srd_device {
    struct ibv_context *context;
    struct ibv_pd *pd;
    union ibv_gid gid;
    char name[IBV_SYSFS_NAME_MAX];
    uint16_t capabilities;
    bool sets_rnr_retry;
    bool hides_pages_from_fork; /* a child has none of the pages that are registered */
    uint32_t mtu;
    uint32_t inline_size;
    uint32_t max_rdma_size;
    uint32_t max_sq_depth;
    uint32_t max_rq_depth;
    uint32_t max_cq_depth;
    uint32_t max_qps;
    uint32_t max_ahs;
    uint32_t max_mrs;
    uint64_t max_mr_size;
    uint64_t max_writable_size; /* of a registration with remote write; a whole number of MiB */
} efac_srd_device;

/* Takes ownership of `context`, even on failure. */
int efac_srd_device_open(efac_srd_device *device, struct ibv_context *context, efac_error *error);
void efac_srd_device_close(efac_srd_device *device);

#endif
