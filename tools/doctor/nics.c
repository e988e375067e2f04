/* Each NIC: what it can do and where it sits. */
#include "config.h"

#include "core/srd/nics.h"

#include <stdlib.h>

#include "core/srd/device.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/findings.h"
#include "tools/emulation.h"
#include "tools/text.h"

static const char *feature(const efac_srd_device *device, const char *name, unsigned capability)
{
    bool present = device->capabilities & capability;
    fact_flag(name, present);
    return present ? "yes" : "no";
}

static char *describe_locality(const efac_srd_locality *locality)
{
    char cpus[256] = "";
    if (!hwloc_bitmap_isfull(locality->cpus)) {
        hwloc_bitmap_list_snprintf(cpus, sizeof(cpus), locality->cpus);
    }
    fact_text("pci_address", locality->pci_address);
    fact_number("numa_node", locality->numa_node);
    fact_text("cpus", cpus);
    if (locality->numa_node < 0) {
        return text_format("no NUMA node");
    }
    return text_format("NUMA node %d, CPUs %s", locality->numa_node, *cpus ? cpus : "unknown");
}

static void describe(const efac_srd_device *device, const efac_srd_locality *locality)
{
    bool emulated = is_emulated(device->context);
    fact_flag("emulated", emulated);
    fact_number("mtu", device->mtu);
    fact_number("inline_bytes", device->inline_size);
    fact_number("max_qps", device->max_qps);
    const char *reads = feature(device, "rdma_read", EFAC_SRD_READ);
    const char *writes = feature(device, "rdma_write", EFAC_SRD_WRITE);
    const char *unsolicited = feature(device, "unsolicited_writes", EFAC_SRD_UNSOLICITED);
    char *place = describe_locality(locality);
    finding("nic", emulated ? VERDICT_NOTE : VERDICT_OK,
            "%s%s at PCI %s, %s.\nRDMA read %s, RDMA write %s, unsolicited writes %s; MTU %u, %u "
            "inline bytes, %u QPs.",
            device->name, emulated ? EMULATED_MARK : "",
            *locality->pci_address ? locality->pci_address : "unknown", place, reads, writes,
            unsolicited, device->mtu, device->inline_size, device->max_qps);
    free(place);
}

/* Returns how many ranks it can serve. */
static unsigned check_nic(efac_srd_nic *nic)
{
    efac_srd_device device;
    efac_error error;
    fact_text("name", nic->name);
    if (efac_srd_device_open(&device, efac_srd_nic_take(nic), &error) != 0) {
        finding("nic", VERDICT_FAILURE, "%s", error.text);
        return 0;
    }
    describe(&device, &nic->locality);
    efac_srd_device_close(&device);
    check_loopback(nic->name);
    return device.max_qps;
}

static void check_queue_pairs(unsigned available)
{
    unsigned ranks = ranks_of_a_full_host();
    if (available > 0 && available < ranks) {
        finding("queue-pairs", VERDICT_WARNING,
                "each rank needs a QP, and there are %u for %u CPUs. Fix: run at most %u ranks on "
                "this host, or attach more EFA devices.",
                available, ranks, available);
    }
}

static void check_rdma_core(void)
{
#ifndef HAVE_EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE
    finding("rdma-core", VERDICT_NOTE,
            "this build's rdma-core has no RDMA write, so puts travel in packets on any NIC. Fix: "
            "for one-sided speed, rebuild against rdma-core 52 or newer (--with-rdma-core=DIR).");
#endif
}

static void check_fork(void)
{
    if (ibv_is_fork_initialized() == IBV_FORK_UNNEEDED) {
        finding("fork", VERDICT_OK, "the kernel keeps registered memory safe across fork.");
        return;
    }
    finding("fork", VERDICT_WARNING,
            "the kernel does not say that it copies registered pages at fork, so ranks register "
            "none of the program's memory: large messages and windows are copied through packets. "
            "Fix: use Linux 5.13 or newer.");
}

bool host_has_nic(void)
{
    efac_srd_nics nics;
    efac_error error;
    bool found = efac_srd_nics_find(&nics, NULL, &error) == 0;
    if (found) {
        efac_srd_nics_close(&nics);
    }
    return found;
}

void check_nics(void)
{
    efac_srd_nics nics;
    efac_error error;
    if (efac_srd_nics_find(&nics, NULL, &error) != 0) {
        finding("nic", VERDICT_FAILURE, "only jobs within this node can run: %s", error.text);
        return;
    }
    check_fork();
    check_rdma_core();
    unsigned queue_pairs = 0;
    for (unsigned i = 0; i < nics.count; i++) {
        queue_pairs += check_nic(&nics.nic[i]);
    }
    check_queue_pairs(queue_pairs);
    efac_srd_nics_close(&nics);
}
