/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "core/srd/device.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define EFA_PORT 1
#define FIRST_GENERATION_PART 0xefa0
/* The firmware takes 1M pages with remote write, which no query tells. This fits at any offset. */
#define WRITABLE_SIZE_MAX (4095 * EFAC_MIB)

static uint16_t capabilities_of(const struct efadv_device_attr *efa, uint32_t part)
{
    uint16_t capabilities = EFAC_SRD_PRESENT;
    capabilities |= part == FIRST_GENERATION_PART ? EFAC_SRD_FIRST_GENERATION : 0;
    capabilities |= efa->device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ ? EFAC_SRD_READ : 0;
#ifdef HAVE_EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE
    capabilities |= efa->device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE ? EFAC_SRD_WRITE : 0;
#endif
#ifdef HAVE_EFADV_WC_IS_UNSOLICITED
    capabilities |=
        efa->device_caps & EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV ? EFAC_SRD_UNSOLICITED : 0;
#endif
    return capabilities;
}

static int query_device(efac_srd_device *device)
{
    struct efadv_device_attr efa;
    struct ibv_device_attr limits;
    struct ibv_port_attr port;
    int status = efadv_query_device(device->context, &efa, sizeof efa);
    status = status ? status : ibv_query_device(device->context, &limits);
    status = status ? status : ibv_query_port(device->context, EFA_PORT, &port);
    if (status || ibv_query_gid(device->context, EFA_PORT, 0, &device->gid)) {
        return status ? status : errno;
    }
    device->capabilities = capabilities_of(&efa, limits.vendor_part_id);
    device->sets_rnr_retry = efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RNR_RETRY;
    device->mtu = (uint32_t)efac_min(port.max_msg_sz, UINT16_MAX); /* active_mtu understates it */
    device->inline_size = efa.inline_buf_size;
    device->max_rdma_size = efa.max_rdma_size;
    device->max_sq_depth = efa.max_sq_wr;
    device->max_rq_depth = efa.max_rq_wr;
    device->max_cq_depth = (uint32_t)limits.max_cqe;
    device->max_qps = (uint32_t)limits.max_qp;
    device->max_mrs = (uint32_t)limits.max_mr;
    device->max_mr_size = limits.max_mr_size;
    device->max_writable_size = WRITABLE_SIZE_MAX;
    device->max_ahs = (uint32_t)limits.max_ah;
    return 0;
}

/*
 * Before Linux 5.13 a fork would move registered pages away from under the device, so rdma-core
 * must hide them from the child. Turns that on if needed, and returns whether pages are hidden.
 */
static bool make_fork_safe(void)
{
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) {
        (void)ibv_fork_init();
    }
    return ibv_is_fork_initialized() != IBV_FORK_UNNEEDED;
}

int efac_srd_device_open(efac_srd_device *device, struct ibv_context *context, efac_error *error)
{
    *device = (efac_srd_device){.context = context};
    snprintf(device->name, sizeof device->name, "%s", ibv_get_device_name(context->device));
    device->hides_pages_from_fork = make_fork_safe();
    int status = query_device(device);
    device->pd = status ? NULL : ibv_alloc_pd(device->context);
    if (!device->pd) {
        efac_error_set(error, 0,
                       "cannot set up %s: %s. Fix: run fewer ranks per device, or look in dmesg "
                       "for what the efa driver reports.",
                       device->name, strerror(status ? status : errno));
        efac_srd_device_close(device);
        return -FI_EIO;
    }
    return 0;
}

void efac_srd_device_close(efac_srd_device *device)
{
    if (device->pd) {
        ibv_dealloc_pd(device->pd);
    }
    if (device->context) {
        ibv_close_device(device->context);
    }
    device->pd = NULL;
    device->context = NULL;
}
