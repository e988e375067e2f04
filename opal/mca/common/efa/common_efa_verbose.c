/* SPDX-License-Identifier: BSD-3-Clause */
/* The line that mtl_efa_verbose asks for. */
#include "opal/mca/common/efa/common_efa_internal.h"

#include "ompi/mca/pml/base/base.h"
#include "opal/mca/btl/base/base.h"
#include "opal/util/argv.h"

#include <stdio.h>

/* Returns the name of the shared-memory BTL that pml/ob1 uses within the node, or NULL. */
static const char *other_local_btl(void)
{
    if (opal_common_efa_selected_role() != OPAL_COMMON_EFA_AS_BTL) {
        return NULL;
    }
    mca_btl_base_selected_module_t *each;
    OPAL_LIST_FOREACH (each, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t) {
        const char *name = each->btl_component->btl_version.mca_component_name;
        if (strcmp(name, "efa") != 0 && strcmp(name, "self") != 0) {
            return name;
        }
    }
    return NULL;
}

static const char *how_local_messages_go(const efac_config *config)
{
    return !config->shm  ? "the device (mtl_efa_shm is 0)"
           : config->cma ? "shared memory, with CMA where the kernel allows it"
                         : "shared memory, without CMA (mtl_efa_cma is 0)";
}

static const char *how_large_messages_go(const efac_config *config, const efac_info *info)
{
    if (config->disabled & EFAC_FEATURE_RDMA_READ) {
        return "streaming (mtl_efa_disable)";
    }
    if (!info->rdma_read) {
        return "streaming (the device has no RDMA read)";
    }
    return info->registers_buffers ? "RDMA read" : "streaming (RDMA is not safe across fork here)";
}

static const char *how_puts_go(const efac_config *config, const efac_info *info)
{
    if (!config->rma) {
        return "not at all (the efa BTL is not in use)";
    }
    if (config->disabled & EFAC_FEATURE_RDMA_WRITE) {
        return "in packets (mtl_efa_disable)";
    }
    if (!info->rdma_write) {
        return "in packets (the device or this build's rdma-core has no RDMA write)";
    }
    if (!info->registers_buffers) {
        return "in packets (RDMA is not safe across fork here)";
    }
    return info->unsolicited_writes ? "by RDMA write, writedata unsolicited"
                                    : "by RDMA write, writedata consuming receives";
}

void opal_common_efa_say_what_is_used(const efac_config *config, const efac_info *info, bool caches)
{
    const char *btl = other_local_btl();
    char local[256];
    /* pml/v appends its own name to that of the PML which it wraps. */
    const char *pml = mca_pml_base_selected_component.pmlm_version.mca_component_name;
    snprintf(local, sizeof local, "pml/%.*s on %s/efa; within the node: %s%s",
             (int)strcspn(pml, "]"), pml,
             opal_common_efa_selected_role() == OPAL_COMMON_EFA_AS_MTL ? "mtl" : "btl",
             btl ? "Open MPI's btl/" : "", btl ? btl : how_local_messages_go(config));
    if (!info->device) {
        opal_common_efa_say("%s; between nodes: nothing, since %s", local, info->why_no_device);
        return;
    }
    char *devices = opal_argv_join((char **)info->rails, '+');
    opal_common_efa_say("%s; between nodes: %s (%s), large messages by %s, puts %s, queues driven "
                        "%s, %s work requests, registrations %s, %zu KiB registered",
                        local, devices, info->why_these_devices,
                        how_large_messages_go(config, info), how_puts_go(config, info),
                        info->direct_queues ? "directly" : "through verbs",
                        info->wide_wqes ? "wide" : "narrow", caches ? "cached" : "not cached",
                        info->registered_bytes / EFAC_KIB);
    free(devices);
}
