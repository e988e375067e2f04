/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_AV_ADDRESS_H
#define EFAC_AV_ADDRESS_H

#include <stdint.h>

#define EFAC_WIRE_VERSION 1

/* How to reach an endpoint. It travels through the modex and in long headers. */
typedef struct efac_address {
    uint16_t version;      /* first in every version, so that any two can refuse each other */
    uint16_t capabilities; /* efac_srd_capability; 0 without a device */
    uint16_t qpn;
    uint16_t mtu;
    int32_t shm_segment;
    uint32_t reserved;
    uint64_t incarnation; /* random, never 0: tells this endpoint from others that had its QPN */
    uint64_t node;
    uint64_t name; /* the owner's, for error messages */
    uint8_t gid[16];
} efac_address;

_Static_assert(sizeof(efac_address) == 56, "the address is part of the wire format");

/* Keys from 0x80000000 are privileged. */
static inline uint32_t efac_address_qkey(uint64_t incarnation)
{
    return (uint32_t)incarnation & 0x7fffffffU;
}

#endif
