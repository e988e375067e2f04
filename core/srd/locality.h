/* SPDX-License-Identifier: BSD-3-Clause */
/* Where a NIC sits in its host, and how far that is from a set of CPUs. */
#ifndef EFAC_SRD_LOCALITY_H
#define EFAC_SRD_LOCALITY_H

#include <hwloc.h>
#include <stdint.h>

typedef struct efac_srd_locality {
    char pci_address[32]; /* empty if unknown */
    char uplink[48];      /* names the PCIe link that it shares with others; empty if unknown */
    int numa_node;        /* -1 if unknown */
    hwloc_cpuset_t cpus;  /* the CPUs of that NUMA node; all CPUs if unknown */
    hwloc_cpuset_t socket_cpus; /* the CPUs of the NIC's socket; all CPUs if unknown */
} efac_srd_locality;

enum efac_srd_distance {
    EFAC_SRD_SAME_NUMA_NODE,
    EFAC_SRD_SAME_SOCKET,
    EFAC_SRD_OTHER_SOCKET,
};

/* Reads `device_path`, SYSFS/class/infiniband/NAME, which is far quicker than hwloc's I/O scan. */
void efac_srd_locality_read(efac_srd_locality *locality, const char *device_path);
void efac_srd_locality_free(efac_srd_locality *locality);
/* Returns the efac_srd_distance between the NIC and the nearest of `cpus`. */
uint8_t efac_srd_distance_to(const efac_srd_locality *locality, hwloc_const_cpuset_t cpus);

/* Parses a list such as "0-3,8"; NULL, empty or malformed means all. The caller frees the set. */
hwloc_cpuset_t efac_srd_cpus_parse(const char *list);
/* The CPUs on which the calling thread may run. The caller frees the set. */
hwloc_cpuset_t efac_srd_cpus_of_caller(void);

#endif
