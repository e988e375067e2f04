/* SPDX-License-Identifier: BSD-3-Clause */
/* The part of sysfs by which rdma-core and libfabric find EFA devices. All hosts share it. */
#ifndef SOFTEFA_SYSFS_H
#define SOFTEFA_SYSFS_H

#include <stdbool.h>
#include <stdint.h>

#include "layout.h"

enum {
    SYSFS_MAX_SOCKETS = 8
};

/* Builds the tree at root; false, with errno, on failure. */
bool sysfs_create(const char *root, const struct layout *layout, uint32_t part_id);

#endif
