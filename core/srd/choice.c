/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/choice.h"

#include <stdlib.h>
#include <string.h>

static efac_srd_distances distances_to_nics(const efac_srd_nics *nics, hwloc_const_cpuset_t cpus)
{
    efac_srd_distances distances = {0};
    for (unsigned i = 0; i < nics->count; i++) {
        distances.to[i] = efac_srd_distance_to(&nics->nic[i].locality, cpus);
    }
    return distances;
}

static bool are_in_one_place(const efac_srd_nics *nics)
{
    for (unsigned i = 1; i < nics->count; i++) {
        if (!hwloc_bitmap_isequal(nics->nic[i].locality.cpus, nics->nic[0].locality.cpus)) {
            return false;
        }
    }
    return true;
}

/* Gives each uplink the index of its first NIC. */
static void number_uplinks(const efac_srd_nics *nics, uint8_t *uplink_of)
{
    for (unsigned i = 0; i < nics->count; i++) {
        uint8_t first = 0;
        while (strcmp(nics->nic[first].locality.uplink, nics->nic[i].locality.uplink) != 0) {
            first++;
        }
        uplink_of[i] = first;
    }
}

static void distances_from_launcher(const efac_srd_nics *nics, const efac_srd_choice *choice,
                                    efac_srd_distances *of_each_rank)
{
    char **lists = efac_alloc_zeroed(choice->local_ranks * sizeof *lists);
    if (choice->local_bindings) {
        choice->local_bindings(lists, choice->local_ranks);
    }
    for (unsigned rank = 0; rank < choice->local_ranks; rank++) {
        hwloc_cpuset_t cpus = efac_srd_cpus_parse(lists[rank]);
        of_each_rank[rank] = distances_to_nics(nics, cpus);
        hwloc_bitmap_free(cpus);
        free(lists[rank]);
    }
    free(lists);
}

static void choose_by_distance(const efac_srd_nics *nics, const efac_srd_choice *choice,
                               efac_srd_node node, efac_srd_distances *of_each_rank,
                               uint8_t *chosen, efac_error *why)
{
    char list[64];
    hwloc_cpuset_t cpus = efac_srd_cpus_of_caller();
    efac_srd_distances own = distances_to_nics(nics, cpus);
    hwloc_bitmap_list_snprintf(list, sizeof list, cpus);
    hwloc_bitmap_free(cpus);

    distances_from_launcher(nics, choice, of_each_rank);
    /* Trust the launcher's bindings of the other ranks only if it is right about this rank's. */
    bool informed = memcmp(&own, &of_each_rank[choice->local_rank], sizeof own) == 0;
    if (informed) {
        efac_srd_spread(node, of_each_rank, choice->local_rank, chosen);
    } else {
        efac_srd_spread_blindly(node, &own, choice->local_rank, chosen);
    }
    efac_error_set(why, 0, "%u of %u NICs nearest to CPUs %s, shared %s",
                   efac_srd_count_nearest(&own, nics->count), nics->count, list,
                   informed ? "by all local ranks' bindings"
                            : "by local rank since the launcher did not report this binding");
}

int efac_srd_choose(const efac_srd_nics *nics, const efac_srd_choice *choice, uint8_t *chosen,
                    efac_error *why)
{
    if (nics->count < choice->rails) {
        return efac_error_set(why, -FI_EINVAL,
                              "mtl_efa_rails is %u, but this rank may use only %u of this host's "
                              "EFA devices. Fix: lower mtl_efa_rails, or if mtl_efa_devices is "
                              "set, name more devices there.",
                              choice->rails, nics->count);
    }
    efac_srd_node node = {
        .nics = nics->count, .ranks = choice->local_ranks, .rails = choice->rails};
    number_uplinks(nics, node.uplink_of);
    efac_srd_distances *of_each_rank = efac_alloc_zeroed(node.ranks * sizeof *of_each_rank);
    if (are_in_one_place(nics)) {
        efac_srd_spread(node, of_each_rank, choice->local_rank, chosen);
        efac_error_set(why, 0, "%s",
                       nics->count == 1 ? "the only NIC allowed"
                                        : "the NICs are equally near, shared by local rank");
    } else {
        choose_by_distance(nics, choice, node, of_each_rank, chosen, why);
    }
    free(of_each_rank);
    return 0;
}
