/* SPDX-License-Identifier: BSD-3-Clause */
/* Where a host's NICs sit: on which socket, and behind which PCIe uplink. All hosts are alike. */
#ifndef SOFTEFA_LAYOUT_H
#define SOFTEFA_LAYOUT_H

#include <stdint.h>

struct layout {
    uint32_t nics;
    uint32_t sockets; /* 0 if the NICs have no locality */
    uint32_t nics_per_uplink;
};

static inline uint32_t layout_socket_of(const struct layout *layout, uint32_t nic)
{
    return nic * layout->sockets / layout->nics;
}

/* Uplinks are numbered from 0, and none serves two sockets. */
static inline uint32_t layout_uplink_of(const struct layout *layout, uint32_t nic)
{
    uint32_t uplink = 0;
    uint32_t first = 0;

    for (uint32_t next = 1; next <= nic; next++) {
        if (next - first == layout->nics_per_uplink ||
            layout_socket_of(layout, next) != layout_socket_of(layout, first)) {
            uplink++;
            first = next;
        }
    }
    return uplink;
}

#endif
