/* SPDX-License-Identifier: BSD-3-Clause */
/* Spreading a node's ranks over NICs and uplinks. Pure arithmetic, so ranks agree without talking.
 */
#ifndef EFAC_SRD_SPREAD_H
#define EFAC_SRD_SPREAD_H

#include <stdint.h>

#define EFAC_SRD_NICS_MAX 64

/* One rank's distance to each NIC; lower is nearer. */
typedef struct efac_srd_distances {
    uint8_t to[EFAC_SRD_NICS_MAX];
} efac_srd_distances;

typedef struct efac_srd_node {
    unsigned nics;
    unsigned ranks;
    unsigned rails; /* of each rank; at most `nics` */
    /* For each NIC, a number below `nics` that is equal for the NICs behind one PCIe uplink. */
    uint8_t uplink_of[EFAC_SRD_NICS_MAX];
} efac_srd_node;

unsigned efac_srd_count_nearest(const efac_srd_distances *distances, unsigned nics);

/* Leaves in `chosen` the NIC of each of `rank`'s rails: all different, and the nearest first. */
void efac_srd_spread(efac_srd_node node, const efac_srd_distances *of_each_rank, unsigned rank,
                     uint8_t *chosen);

/* As efac_srd_spread, for a rank that knows only its own distances. */
void efac_srd_spread_blindly(efac_srd_node node, const efac_srd_distances *own, unsigned rank,
                             uint8_t *chosen);

#endif
