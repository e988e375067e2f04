/* SPDX-License-Identifier: BSD-3-Clause */
/* Spreading ranks over NICs, on hosts that exist only as numbers. */
#include "core/av/address.h"
#include "core/srd/choice.h"
#include "test/unit/suite.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RANKS_MAX 192
#define UPLINKS 8

typedef void spread_call(efac_srd_node, const efac_srd_distances *, unsigned, uint8_t *);

typedef struct usage {
    unsigned first[EFAC_SRD_NICS_MAX]; /* ranks whose first rail it is */
    unsigned any[EFAC_SRD_NICS_MAX];
} usage;

static efac_srd_distances distances[RANKS_MAX];

static void blindly(efac_srd_node node, const efac_srd_distances *all, unsigned rank,
                    uint8_t *chosen)
{
    efac_srd_spread_blindly(node, &all[rank], rank, chosen);
}

static void assert_nearest_first(efac_srd_node node, unsigned rank, const uint8_t *chosen)
{
    uint64_t taken = 0;
    for (unsigned rail = 0; rail < node.rails; rail++) {
        assert_true(chosen[rail] < node.nics);
        assert_false(taken >> chosen[rail] & 1);
        taken |= UINT64_C(1) << chosen[rail];
        for (unsigned nic = 0; nic < node.nics; nic++) {
            assert_true(taken >> nic & 1 ||
                        distances[rank].to[nic] >= distances[rank].to[chosen[rail]]);
        }
    }
}

static usage choose_for_all(spread_call *spread, efac_srd_node node)
{
    usage used = {0};
    for (unsigned rank = 0; rank < node.ranks; rank++) {
        uint8_t chosen[EFAC_RAILS_MAX] = {0};
        spread(node, distances, rank, chosen);
        assert_nearest_first(node, rank, chosen);
        used.first[chosen[0]]++;
        for (unsigned rail = 0; rail < node.rails; rail++) {
            used.any[chosen[rail]]++;
        }
    }
    return used;
}

static size_t gap(const unsigned *counts, unsigned nics)
{
    size_t least = SIZE_MAX;
    size_t most = 0;
    for (unsigned nic = 0; nic < nics; nic++) {
        least = efac_min(least, counts[nic]);
        most = efac_max(most, counts[nic]);
    }
    return most - least;
}

static void assert_even(spread_call *spread, efac_srd_node node)
{
    size_t most_gap = node.rails <= 4 ? 1 : 2; /* as docs/rails.md says */
    usage used = choose_for_all(spread, node);
    if (gap(used.first, node.nics) > 1 || gap(used.any, node.nics) > most_gap) {
        fail_msg("%u ranks with %u rails are uneven on %u NICs", node.ranks, node.rails, node.nics);
    }
}

static void bind_to(unsigned rank, unsigned socket, unsigned nics, unsigned sockets)
{
    for (unsigned nic = 0; nic < nics; nic++) {
        distances[rank].to[nic] = nic * sockets / nics == socket ? 0 : EFAC_SRD_OTHER_SOCKET;
    }
}

static void bind_to_two_sockets(efac_srd_node node, bool in_blocks)
{
    for (unsigned rank = 0; rank < node.ranks; rank++) {
        bind_to(rank, in_blocks ? rank * 2 / node.ranks : rank % 2, node.nics, 2);
    }
}

TEST(unbound_ranks_are_even_in_any_number)
{
    memset(distances, 0, sizeof distances);
    for (unsigned nics = 1; nics <= 16; nics++) {
        for (unsigned rails = 1; rails <= efac_min(nics, EFAC_RAILS_MAX); rails++) {
            for (unsigned ranks = 1; ranks <= 33; ranks++) {
                assert_even(efac_srd_spread,
                            (efac_srd_node){.nics = nics, .ranks = ranks, .rails = rails});
            }
        }
    }
    assert_even(efac_srd_spread,
                (efac_srd_node){.nics = EFAC_SRD_NICS_MAX, .ranks = RANKS_MAX, .rails = 2});
}

TEST(bound_ranks_are_even_in_either_order)
{
    for (unsigned nics = 2; nics <= 32; nics *= 2) {
        for (unsigned rails = 1; rails <= efac_min(nics, EFAC_RAILS_MAX); rails++) {
            for (unsigned ranks = 2; ranks <= 34; ranks += 2) {
                for (unsigned in_blocks = 0; in_blocks < 2; in_blocks++) {
                    efac_srd_node node = {.nics = nics, .ranks = ranks, .rails = rails};
                    bind_to_two_sockets(node, in_blocks);
                    assert_even(efac_srd_spread, node);
                }
            }
        }
    }
}

TEST(ranks_that_know_only_their_own_binding_are_even_in_either_order)
{
    for (unsigned nics = 2; nics <= 16; nics += 2) {
        for (unsigned rails = 1; rails <= efac_min(nics, 4); rails++) {
            for (unsigned ranks = nics; ranks <= 3 * nics; ranks += nics) {
                efac_srd_node node = {.nics = nics, .ranks = ranks, .rails = rails};
                bind_to_two_sockets(node, true);
                assert_even(blindly, node);
                bind_to_two_sockets(node, false);
                assert_even(blindly, node);
            }
        }
    }
}

TEST(unbound_ranks_fill_what_bound_ones_leave)
{
    memset(distances, 0, sizeof distances);
    for (unsigned rank = 4; rank < 8; rank++) {
        bind_to(rank, 0, 4, 2);
    }
    assert_even(efac_srd_spread, (efac_srd_node){.nics = 4, .ranks = 8, .rails = 1});
}

TEST(any_distances_give_different_nics_nearest_first)
{
    uint64_t seed = 7;
    for (unsigned round = 0; round < 200; round++) {
        efac_srd_node node = {.nics = 1 + random_below(&seed, EFAC_SRD_NICS_MAX),
                              .ranks = 1 + random_below(&seed, 16)};
        node.rails = 1 + random_below(&seed, (uint32_t)efac_min(node.nics, EFAC_RAILS_MAX));
        for (unsigned i = 0; i < node.ranks * node.nics; i++) {
            distances[i / node.nics].to[i % node.nics] = (uint8_t)random_below(&seed, 3);
        }
        choose_for_all(efac_srd_spread, node);
        choose_for_all(blindly, node);
    }
}

/* As on p5: 32 NICs, four to an uplink. */
static efac_srd_node node_with_uplinks(unsigned ranks, unsigned rails)
{
    efac_srd_node node = {.nics = 4 * UPLINKS, .ranks = ranks, .rails = rails};
    for (unsigned nic = 0; nic < node.nics; nic++) {
        node.uplink_of[nic] = (uint8_t)(nic / 4);
    }
    return node;
}

/*
 * While no NIC is shared, the uplinks are even, and each rank is on as many as it can be, out of
 * the `near` nearest. After that, even NICs come first.
 */
static void assert_spread_over_uplinks(efac_srd_node node, unsigned near)
{
    bool shares_nics = node.ranks * node.rails > node.nics;
    size_t possible = efac_min(node.rails, near);
    usage used = {0};
    for (unsigned rank = 0; rank < node.ranks; rank++) {
        uint8_t chosen[EFAC_RAILS_MAX] = {0};
        unsigned uplinks = 0;
        efac_srd_spread(node, distances, rank, chosen);
        used.first[node.uplink_of[chosen[0]]]++;
        for (unsigned rail = 0; rail < node.rails; rail++) {
            used.any[node.uplink_of[chosen[rail]]]++;
            uplinks |= 1U << node.uplink_of[chosen[rail]];
        }
        assert_in_range(__builtin_popcount(uplinks), shares_nics ? possible / 2 + 1 : possible,
                        possible);
    }
    assert_in_range(gap(used.first, UPLINKS), 0, 1);
    assert_in_range(gap(used.any, UPLINKS), 0, shares_nics ? 3 : 1);
    assert_even(efac_srd_spread, node);
}

TEST(rails_and_ranks_spread_over_uplinks)
{
    for (unsigned rails = 1; rails <= EFAC_RAILS_MAX; rails++) {
        for (unsigned ranks = 1; ranks <= 34; ranks++) {
            efac_srd_node node = node_with_uplinks(ranks, rails);
            memset(distances, 0, sizeof distances);
            assert_spread_over_uplinks(node, UPLINKS);
            for (unsigned in_blocks = 0; in_blocks < 2 && ranks % 2 == 0; in_blocks++) {
                bind_to_two_sockets(node, in_blocks);
                assert_spread_over_uplinks(node, UPLINKS / 2);
            }
        }
    }
}

TEST(a_rank_that_knows_only_its_own_binding_spreads_over_uplinks)
{
    efac_srd_node node = node_with_uplinks(8, 4);
    bind_to_two_sockets(node, true);
    for (unsigned rank = 0; rank < node.ranks; rank++) {
        uint8_t chosen[EFAC_RAILS_MAX] = {0};
        unsigned uplinks = 0;
        blindly(node, distances, rank, chosen);
        for (unsigned rail = 0; rail < node.rails; rail++) {
            uplinks |= 1U << node.uplink_of[chosen[rail]];
        }
        assert_int_equal(uplinks, rank < 4 ? 0x0f : 0xf0);
    }
}

static void assert_distance(const efac_srd_locality *nic, const char *list, uint8_t expected)
{
    hwloc_cpuset_t cpus = efac_srd_cpus_parse(list);
    assert_int_equal(efac_srd_distance_to(nic, cpus), expected);
    hwloc_bitmap_free(cpus);
}

TEST(distance_tells_numa_node_from_socket)
{
    efac_srd_locality nic = {.cpus = efac_srd_cpus_parse("0-23,96-119"),
                             .socket_cpus = efac_srd_cpus_parse("0-47,96-143")};
    assert_distance(&nic, "100", EFAC_SRD_SAME_NUMA_NODE);
    assert_distance(&nic, "0-47", EFAC_SRD_SAME_NUMA_NODE);
    assert_distance(&nic, "24,120", EFAC_SRD_SAME_SOCKET);
    assert_distance(&nic, "48-95", EFAC_SRD_OTHER_SOCKET);
    assert_distance(&nic, NULL, EFAC_SRD_SAME_NUMA_NODE);
    assert_distance(&nic, "nonsense", EFAC_SRD_SAME_NUMA_NODE);
    efac_srd_locality_free(&nic);
}

TEST(a_nic_that_sysfs_does_not_place_is_near_everything)
{
    efac_srd_nics nics;
    efac_error error;
    REQUIRE(efac_srd_nics_find(&nics, "efa_0,efa_0", &error) == 0);
    assert_int_equal(nics.count, 1);
    assert_string_equal(nics.nic[0].name, "efa_0");
    assert_string_equal(nics.nic[0].locality.pci_address, "0000:10:00.0");
    assert_int_equal(nics.nic[0].locality.numa_node, -1);
    assert_distance(&nics.nic[0].locality, "77", EFAC_SRD_SAME_NUMA_NODE);
    efac_srd_nics_close(&nics);
}

static void put_file(const char *directory, const char *name, const char *line)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    for (char *slash = path + strlen(directory); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    REQUIRE(file != NULL);
    fprintf(file, "%s\n", line);
    fclose(file);
}

/* Makes one NIC of a socket with two NUMA nodes, in the software device's own sysfs. */
TEST(the_socket_is_read_from_sysfs_beside_the_numa_node)
{
    const char *sysfs = getenv("SYSFS_PATH");
    REQUIRE(sysfs != NULL);
    put_file(sysfs, "class/infiniband/placed/device/numa_node", "1");
    put_file(sysfs, "class/infiniband/placed/device/local_cpulist", "24-47");
    put_file(sysfs, "devices/system/cpu/cpu24/topology/core_siblings_list", "0-47");

    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/class/infiniband/placed", sysfs);
    efac_srd_locality nic;
    efac_srd_locality_read(&nic, path);
    assert_int_equal(nic.numa_node, 1);
    assert_distance(&nic, "30", EFAC_SRD_SAME_NUMA_NODE);
    assert_distance(&nic, "3", EFAC_SRD_SAME_SOCKET);
    assert_distance(&nic, "48", EFAC_SRD_OTHER_SOCKET);
    efac_srd_locality_free(&nic);
}

static void assert_uplink(const char *function, const char *expected)
{
    const char *sysfs = getenv("SYSFS_PATH");
    REQUIRE(sysfs != NULL);
    char path[PATH_MAX];
    char target[PATH_MAX];
    snprintf(path, sizeof path, "%s/numa_node", function);
    put_file(sysfs, path, "0");
    put_file(sysfs, "class/infiniband/linked/node_type", "7");
    snprintf(path, sizeof path, "%s/class/infiniband/linked/device", sysfs);
    snprintf(target, sizeof target, "%s/%s", sysfs, function);
    unlink(path);
    REQUIRE(symlink(target, path) == 0);

    *strrchr(path, '/') = '\0';
    efac_srd_locality nic;
    efac_srd_locality_read(&nic, path);
    assert_string_equal(nic.uplink, expected);
    efac_srd_locality_free(&nic);
}

TEST(the_uplink_is_the_root_port_or_else_the_host_bridge)
{
    assert_uplink("devices/pci0001:44/0001:44:02.0/0001:45:00.0/0001:46:01.0/0001:4f:00.0",
                  "pci0001:44/0001:44:02.0");
    assert_uplink("devices/platform/soc/pci0002:00/0002:00:01.0/0002:01:00.0",
                  "pci0002:00/0002:00:01.0");
    assert_uplink("devices/pci0003:00/0003:00:06.0", "pci0003:00");
    assert_uplink("devices/virtual/nic", "");
}

SUITE("nic_choice", cmocka_unit_test(unbound_ranks_are_even_in_any_number),
      cmocka_unit_test(bound_ranks_are_even_in_either_order),
      cmocka_unit_test(ranks_that_know_only_their_own_binding_are_even_in_either_order),
      cmocka_unit_test(unbound_ranks_fill_what_bound_ones_leave),
      cmocka_unit_test(any_distances_give_different_nics_nearest_first),
      cmocka_unit_test(rails_and_ranks_spread_over_uplinks),
      cmocka_unit_test(a_rank_that_knows_only_its_own_binding_spreads_over_uplinks),
      cmocka_unit_test(the_uplink_is_the_root_port_or_else_the_host_bridge),
      cmocka_unit_test(distance_tells_numa_node_from_socket),
      cmocka_unit_test(a_nic_that_sysfs_does_not_place_is_near_everything),
      cmocka_unit_test(the_socket_is_read_from_sysfs_beside_the_numa_node))
