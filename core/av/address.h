/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_AV_ADDRESS_H
#define EFAC_AV_ADDRESS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define EFAC_WIRE_VERSION 9
#define EFAC_RAILS_MAX 8

typedef struct efac_rail_address {
    uint8_t gid[16];
    uint16_t qpn;
    uint16_t reserved;
} efac_rail_address;

/* How to reach an endpoint. An address travels through the modex and in connection headers. */
typedef struct efac_address {
    uint16_t version;      /* first in every version, so that a mismatch is always seen */
    uint16_t capabilities; /* efac_srd_capability; 0 without a device */
    uint16_t qpn;
    uint16_t mtu;
    int32_t shm_segment;
    uint32_t more_rails;  /* how many efac_rail_address follow, for the rails after the first */
    uint64_t incarnation; /* random, never 0: tells this endpoint from others that had its QPN */
    uint64_t node;
    uint64_t name; /* the owning process's name, for error messages */
    uint8_t gid[16];
} efac_address;

_Static_assert(sizeof(efac_address) == 56, "the address is part of the wire format");

/* Room for any address. */
typedef struct efac_whole_address {
    efac_address first;
    efac_rail_address more[EFAC_RAILS_MAX - 1];
} efac_whole_address;

static inline size_t efac_address_size(const efac_address *address)
{
    return sizeof *address + address->more_rails * sizeof(efac_rail_address);
}

static inline efac_rail_address efac_address_rail(const efac_address *address, unsigned rail)
{
    efac_rail_address found = {.qpn = address->qpn};
    if (rail == 0) {
        memcpy(found.gid, address->gid, sizeof found.gid);
    } else {
        memcpy(&found, (const char *)(address + 1) + (rail - 1) * sizeof found, sizeof found);
    }
    return found;
}

/* The remote keys of one registered buffer. */
typedef struct efac_device_keys {
    uint32_t of_rail[EFAC_RAILS_MAX];
    uint32_t rails; /* a bit for each rail that has a key */
} efac_device_keys;

/* Derives an endpoint's Q_Key. The top bit is cleared, because such keys are privileged. */
static inline uint32_t efac_address_qkey(uint64_t incarnation)
{
    return (uint32_t)incarnation & 0x7fffffffU;
}

#endif
