/* SPDX-License-Identifier: BSD-3-Clause */
#include "sysfs.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../device/abi.h"

enum {
    FIRST_PCI_BUS = 0x10,
    /* Each uplink takes three buses: its root port's, and those above and inside its switch. */
    FIRST_UPLINK_BUS = 0x40,
    BUSES_PER_UPLINK = 3,
    CPUS = 512,
    /* Old rdma-core knows only the first PCI IDs; vendor_part_id tells the true generation. */
    MODALIAS_PART_ID = 0xefa0,
};

/* Writes directory/name to path, and makes the directories that lead to it. */
static bool prepare_path(char path[PATH_MAX], const char *directory, const char *name)
{
    if (snprintf(path, PATH_MAX, "%s/%s", directory, name) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool exists = access(path, F_OK) == 0 || mkdir(path, 0755) == 0;
        *slash = '/';
        if (!exists) {
            return false;
        }
    }
    return true;
}

__attribute__((format(printf, 3, 4))) static bool put(const char *directory, const char *name,
                                                      const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    FILE *file = prepare_path(path, directory, name) ? fopen(path, "we") : NULL;
    if (!file) {
        return false;
    }
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    return fclose(file) == 0;
}

static bool put_link(const char *directory, const char *name, const char *target)
{
    char path[PATH_MAX];

    return prepare_path(path, directory, name) && symlink(target, path) == 0;
}

static bool numbered_path(char path[PATH_MAX], const char *root, const char *stem, uint32_t number)
{
    char name[64];

    snprintf(name, sizeof(name), "%s%u", stem, number);
    return prepare_path(path, root, name);
}

/* A function's directory lies below those of its host bridge, its root port, and the upstream and
 * downstream ports of its switch. */
static bool place_pci_function(char pci[PATH_MAX], const char *root, uint32_t number,
                               uint32_t uplink)
{
    uint32_t bus = FIRST_UPLINK_BUS + BUSES_PER_UPLINK * uplink;
    char name[128];

    snprintf(name, sizeof(name),
             "devices/pci0000:%02x/0000:%02x:00.0/0000:%02x:00.0/0000:%02x:%02x.0/0000:%02x:00.0",
             bus, bus, bus + 1, bus + 2, number, FIRST_PCI_BUS + number);
    if (!prepare_path(pci, root, name)) {
        return false;
    }
    snprintf(name, sizeof(name), "bus/pci/devices/0000:%02x:00.0", FIRST_PCI_BUS + number);
    return put_link(root, name, pci);
}

static bool describe_pci_function(const char *pci, const char *driver, uint32_t part_id)
{
    return put(pci, "vendor", "%#x\n", ABI_PCI_VENDOR) && put(pci, "device", "%#x\n", part_id) &&
           put(pci, "numa_node", "-1\n") &&
           put(pci, "modalias", "pci:v%08Xd%08Xsv%08Xsd%08Xbc02sc00i00\n", ABI_PCI_VENDOR,
               MODALIAS_PART_ID, ABI_PCI_VENDOR, MODALIAS_PART_ID) &&
           put_link(pci, "driver", driver);
}

/* CPUs alternate between the sockets, so that even a small machine has some on each. */
static bool put_on_socket(const char *root, const char *pci, uint32_t socket, uint32_t sockets)
{
    char cpus[CPUS * sizeof("511,")];
    char cpu[PATH_MAX];
    int used = sprintf(cpus, "%u", socket);

    for (uint32_t number = socket + sockets; number < CPUS; number += sockets) {
        used += sprintf(cpus + used, ",%u", number);
    }
    return put(pci, "numa_node", "%u\n", socket) && put(pci, "local_cpulist", "%s\n", cpus) &&
           numbered_path(cpu, root, "devices/system/cpu/cpu", socket) &&
           put(cpu, "topology/core_siblings_list", "%s\n", cpus);
}

static bool add_rdma_device(const char *root, uint32_t number, const char *pci)
{
    char device[PATH_MAX];

    return numbered_path(device, root, "class/infiniband/efa_", number) &&
           put(device, "node_type", "7: unspecified\n") &&
           put(device, "node_guid", "0000:0000:0000:0000\n") &&
           put(device, "ports/1/hw_counters/retrans_pkts", "0\n") &&
           put(device, "ports/1/pkeys/0", "0xffff\n") && put_link(device, "device", pci);
}

static bool add_verbs_device(const char *root, uint32_t number, const char *pci)
{
    char verbs[PATH_MAX];

    return numbered_path(verbs, root, "class/infiniband_verbs/uverbs", number) &&
           put(verbs, "ibdev", "efa_%u\n", number) &&
           put(verbs, "dev", "%d:%u\n", ABI_CHAR_MAJOR, ABI_FIRST_CHAR_MINOR + number) &&
           put(verbs, "abi_version", "%d\n", ABI_DRIVER_VERSION) && put_link(verbs, "device", pci);
}

bool sysfs_create(const char *root, const struct layout *layout, uint32_t part_id)
{
    char driver[PATH_MAX];
    char pci[PATH_MAX];

    if (!prepare_path(driver, root, "bus/pci/drivers/efa/") ||
        !put(root, "class/infiniband_verbs/abi_version", "%d\n", ABI_UVERBS_VERSION)) {
        return false;
    }
    *strrchr(driver, '/') = '\0';
    for (uint32_t number = 0; number < layout->nics; number++) {
        uint32_t socket = layout_socket_of(layout, number);

        if (!place_pci_function(pci, root, number, layout_uplink_of(layout, number)) ||
            !describe_pci_function(pci, driver, part_id) ||
            (layout->sockets && !put_on_socket(root, pci, socket, layout->sockets)) ||
            !add_rdma_device(root, number, pci) || !add_verbs_device(root, number, pci)) {
            return false;
        }
    }
    return true;
}
