/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/locality.h"

#include "core/util/error.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CPUS_MAX 8192 /* the most that Linux can be built for */

static hwloc_cpuset_t new_cpuset(void)
{
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    if (!cpus) {
        efac_out_of_memory(sizeof(cpu_set_t));
    }
    return cpus;
}

hwloc_cpuset_t efac_srd_cpus_parse(const char *list)
{
    hwloc_cpuset_t cpus = new_cpuset();
    if (!list || hwloc_bitmap_list_sscanf(cpus, list) != 0 || hwloc_bitmap_iszero(cpus)) {
        hwloc_bitmap_fill(cpus);
    }
    return cpus;
}

hwloc_cpuset_t efac_srd_cpus_of_caller(void)
{
    cpu_set_t mask[CPUS_MAX / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof mask, mask) != 0) {
        return efac_srd_cpus_parse(NULL);
    }
    hwloc_cpuset_t cpus = new_cpuset();
    for (unsigned cpu = 0; cpu < CPUS_MAX; cpu++) {
        if (CPU_ISSET_S(cpu, sizeof mask, mask)) {
            hwloc_bitmap_set(cpus, cpu);
        }
    }
    return cpus;
}

/* Returns the file's first line, which the caller frees, or NULL. */
static char *read_line(const char *directory, const char *name)
{
    char path[PATH_MAX];
    bool fits = snprintf(path, sizeof path, "%s/%s", directory, name) < (int)sizeof path;
    FILE *file = fits ? fopen(path, "re") : NULL;
    if (!file) {
        return NULL;
    }
    char *line = NULL;
    size_t capacity = 0;
    bool found = getline(&line, &capacity, file) > 0;
    fclose(file);
    if (!found) {
        free(line);
        return NULL;
    }
    line[strcspn(line, "\n")] = '\0';
    return line;
}

static hwloc_cpuset_t read_cpus(const char *directory, const char *name)
{
    char *list = read_line(directory, name);
    hwloc_cpuset_t cpus = efac_srd_cpus_parse(list);
    free(list);
    return cpus;
}

static hwloc_cpuset_t read_socket_of(int cpu, const char *device_path)
{
    char topology[PATH_MAX];
    const char *sysfs_end = strstr(device_path, "/class/infiniband/");
    snprintf(topology, sizeof topology, "%.*s/devices/system/cpu/cpu%d/topology",
             sysfs_end ? (int)(sysfs_end - device_path) : 0, device_path, cpu);
    return read_cpus(topology, "core_siblings_list");
}

/*
 * A function's path is .../pciDOMAIN:BUS/ROOT_PORT/.../FUNCTION. Its uplink is the root port, or
 * the host bridge for a function that sits right on it.
 */
static void name_uplink(efac_srd_locality *locality, const char *path)
{
    const char *bridge = strstr(path, "/devices/");
    bridge = bridge ? strstr(bridge, "/pci") : NULL;
    const char *below = bridge ? strchr(bridge + 1, '/') : NULL;
    const char *port_end = below ? strchr(below + 1, '/') : NULL;
    int length = below ? (int)((port_end ? port_end : below) - (bridge + 1)) : 0;
    snprintf(locality->uplink, sizeof locality->uplink, "%.*s", length, below ? bridge + 1 : "");
}

void efac_srd_locality_read(efac_srd_locality *locality, const char *device_path)
{
    char function[PATH_MAX];
    snprintf(function, sizeof function, "%s/device", device_path);
    char *resolved = realpath(function, NULL);
    snprintf(locality->pci_address, sizeof locality->pci_address, "%s",
             resolved ? basename(resolved) : "");
    name_uplink(locality, resolved ? resolved : "");
    free(resolved);

    char *node = read_line(function, "numa_node");
    locality->numa_node = node ? (int)strtol(node, NULL, 10) : -1;
    free(node);
    locality->cpus = read_cpus(function, "local_cpulist");
    locality->socket_cpus = read_socket_of(hwloc_bitmap_first(locality->cpus), device_path);
}

void efac_srd_locality_free(efac_srd_locality *locality)
{
    hwloc_bitmap_free(locality->cpus);
    hwloc_bitmap_free(locality->socket_cpus);
}

uint8_t efac_srd_distance_to(const efac_srd_locality *locality, hwloc_const_cpuset_t cpus)
{
    if (hwloc_bitmap_intersects(locality->cpus, cpus)) {
        return EFAC_SRD_SAME_NUMA_NODE;
    }
    return hwloc_bitmap_intersects(locality->socket_cpus, cpus) ? EFAC_SRD_SAME_SOCKET
                                                                : EFAC_SRD_OTHER_SOCKET;
}
