/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/spread.h"

#include "core/util/error.h"

#include <stdlib.h>

typedef struct taker {
    const efac_srd_distances *distances;
    unsigned rank;
    unsigned options; /* how many NICs are nearest */
    unsigned next;    /* the NIC that wins a tie */
    uint64_t taken;
    uint8_t rails_on_uplink[EFAC_SRD_NICS_MAX];
} taker;

/* How many rails the node's ranks have taken so far. */
typedef struct usage {
    unsigned of_nic[EFAC_SRD_NICS_MAX];
    unsigned of_uplink[EFAC_SRD_NICS_MAX];
} usage;

unsigned efac_srd_count_nearest(const efac_srd_distances *distances, unsigned nics)
{
    unsigned count = 1;
    uint8_t least = distances->to[0];
    for (unsigned nic = 1; nic < nics; nic++) {
        if (distances->to[nic] < least) {
            least = distances->to[nic];
            count = 0;
        }
        count += distances->to[nic] == least;
    }
    return count;
}

/* Ranks with few nearest NICs choose first, so that the other ranks can even out the load. */
static int compare_takers(const void *left, const void *right)
{
    const taker *a = left;
    const taker *b = right;
    return a->options != b->options ? (int)a->options - (int)b->options
                                    : (int)a->rank - (int)b->rank;
}

/*
 * Lower is better: the nearest NIC, then the least used, then one on an uplink that the rank uses
 * least, then one on an uplink that the node uses least.
 */
static uint64_t cost_of(const efac_srd_node *node, const taker *rank, const usage *users,
                        unsigned nic)
{
    unsigned uplink = node->uplink_of[nic];
    return (uint64_t)rank->distances->to[nic] << 56 | (uint64_t)users->of_nic[nic] << 32 |
           (uint64_t)rank->rails_on_uplink[uplink] << 24 | users->of_uplink[uplink];
}

/* Takes the best NIC that the rank does not have yet. */
static uint8_t take_nic(const efac_srd_node *node, taker *rank, usage *users)
{
    unsigned best = 0;
    uint64_t least_cost = UINT64_MAX;
    for (unsigned step = 0; step < node->nics; step++) {
        unsigned nic = (rank->next + step) % node->nics;
        uint64_t cost = cost_of(node, rank, users, nic);
        if (!(rank->taken >> nic & 1) && cost < least_cost) {
            best = nic;
            least_cost = cost;
        }
    }
    rank->taken |= UINT64_C(1) << best;
    rank->next = best + 1;
    rank->rails_on_uplink[node->uplink_of[best]]++;
    users->of_nic[best]++;
    users->of_uplink[node->uplink_of[best]]++;
    return (uint8_t)best;
}

/* Every rank takes a first rail before any takes a second, so the first rails are even too. */
void efac_srd_spread(efac_srd_node node, const efac_srd_distances *of_each_rank, unsigned rank,
                     uint8_t *chosen)
{
    taker *takers = efac_alloc(node.ranks * sizeof *takers);
    for (unsigned i = 0; i < node.ranks; i++) {
        takers[i] = (taker){.distances = &of_each_rank[i],
                            .rank = i,
                            .options = efac_srd_count_nearest(&of_each_rank[i], node.nics)};
    }
    qsort(takers, node.ranks, sizeof *takers, compare_takers);

    usage users = {0};
    for (unsigned rail = 0; rail < node.rails; rail++) {
        for (unsigned i = 0; i < node.ranks; i++) {
            uint8_t nic = take_nic(&node, &takers[i], &users);
            if (takers[i].rank == rank) {
                chosen[rail] = nic;
            }
        }
    }
    free(takers);
}

/*
 * Ranks that are near the same NICs are numbered either in a block, or with a stride equal to the
 * number of such groups. Plain round-robin would put every rank of a stride of two on the same one
 * of two NICs, so the turn advances by one more each time that the stride wraps around.
 */
void efac_srd_spread_blindly(efac_srd_node node, const efac_srd_distances *own, unsigned rank,
                             uint8_t *chosen)
{
    unsigned nearest = efac_srd_count_nearest(own, node.nics);
    unsigned stride = node.nics / nearest;
    unsigned period = stride;
    while (period % nearest != 0) {
        period += stride;
    }
    efac_srd_distances alike[EFAC_SRD_NICS_MAX];
    for (unsigned i = 0; i < nearest; i++) {
        alike[i] = *own;
    }
    node.ranks = nearest;
    efac_srd_spread(node, alike, (rank + rank / period) % nearest, chosen);
}
