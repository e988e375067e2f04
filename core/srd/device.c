/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "core/srd/device.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EFA_PORT 1
#define FIRST_GENERATION_PART 0xefa0
#define DEVICES_MAX 64

typedef struct candidates {
    struct ibv_context *contexts[DEVICES_MAX];
    unsigned count;
    int open_errno; /* of a device that we were not let into */
} candidates;

static const char *name_of(struct ibv_context *context)
{
    return ibv_get_device_name(context->device);
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(name_of(*(struct ibv_context *const *)a),
                      name_of(*(struct ibv_context *const *)b));
}

/* Names do not tell: udev renames efa_0 to rdmap0s6. Only an EFA device answers efadv. */
static void consider(candidates *found, struct ibv_device *device)
{
    struct ibv_context *context = ibv_open_device(device);
    if (!context) {
        found->open_errno = errno;
        return;
    }
    struct efadv_device_attr attributes;
    if (found->count < DEVICES_MAX &&
        efadv_query_device(context, &attributes, sizeof attributes) == 0) {
        found->contexts[found->count++] = context;
    } else {
        ibv_close_device(context);
    }
}

static void discover(candidates *found)
{
    int count = 0;
    struct ibv_device **devices = ibv_get_device_list(&count);
    if (!devices) {
        return;
    }
    for (int i = 0; i < count; i++) {
        consider(found, devices[i]);
    }
    ibv_free_device_list(devices);
    qsort(found->contexts, found->count, sizeof(void *), compare_names);
}

static int report_none(const candidates *found, efac_error *error)
{
    if (found->open_errno) {
        return efac_error_set(error, -FI_ENODEV,
                              "this host has no EFA device that can be opened: %s. Fix: give this "
                              "user, or container, read and write access to /dev/infiniband.",
                              strerror(found->open_errno));
    }
    return efac_error_set(error, -FI_ENODEV,
                          "this host has no EFA device. Fix: launch the instance with an Elastic "
                          "Fabric Adapter, and install the efa kernel module and rdma-core's "
                          "providers; ibv_devinfo should list it.");
}

static int report_unknown_name(const candidates *found, const char *name, size_t length,
                               efac_error *error)
{
    char names[256] = "";
    for (unsigned i = 0; i < found->count; i++) {
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "",
                 name_of(found->contexts[i]));
    }
    return efac_error_set(error, -FI_EINVAL,
                          "mtl_efa_devices names \"%.*s\", but this host has no EFA device of that "
                          "name. Fix: choose among %s, there or in its synonym btl_efa_devices.",
                          (int)length, name, names);
}

static struct ibv_context *find_named(const candidates *found, const char *name, size_t length)
{
    for (unsigned i = 0; i < found->count; i++) {
        const char *candidate = name_of(found->contexts[i]);
        if (strlen(candidate) == length && strncmp(candidate, name, length) == 0) {
            return found->contexts[i];
        }
    }
    return NULL;
}

static int narrow(const candidates *found, const char *names, candidates *kept, efac_error *error)
{
    for (const char *name = names; kept->count < DEVICES_MAX; name++) {
        size_t length = strcspn(name, ",");
        struct ibv_context *context = find_named(found, name, length);
        if (!context) {
            return report_unknown_name(found, name, length, error);
        }
        kept->contexts[kept->count++] = context;
        name += length;
        if (*name == '\0') {
            break;
        }
    }
    return 0;
}

static int choose(const efac_srd_choice *choice, struct ibv_context **chosen, efac_error *error)
{
    candidates found = {0};
    discover(&found);
    if (found.count == 0) {
        return report_none(&found, error);
    }
    candidates kept = {0};
    int status = 0;
    if (choice->allowed && *choice->allowed) {
        status = narrow(&found, choice->allowed, &kept, error);
    } else {
        kept = found;
    }
    if (status == 0 && kept.count < choice->rails) {
        status = efac_error_set(error, -FI_EINVAL,
                                "mtl_efa_rails is %u, but this rank may use only %u of this host's "
                                "EFA devices. Fix: lower mtl_efa_rails.",
                                choice->rails, kept.count);
    }
    unsigned turn = choice->local_rank * choice->rails + choice->rail;
    *chosen = status == 0 && kept.count ? kept.contexts[turn % kept.count] : NULL;
    for (unsigned i = 0; i < found.count; i++) {
        if (found.contexts[i] != *chosen) {
            ibv_close_device(found.contexts[i]);
        }
    }
    return status;
}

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

static int query(efac_srd_device *device)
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
    device->max_ahs = (uint32_t)limits.max_ah;
    return 0;
}

/* Before Linux 5.13 a fork would move registered pages away from under the device. */
static void make_fork_safe(void)
{
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) {
        (void)ibv_fork_init();
    }
}

int efac_srd_device_open(efac_srd_device *device, const efac_srd_choice *choice, efac_error *error)
{
    *device = (efac_srd_device){0};
    int status = choose(choice, &device->context, error);
    if (!device->context) {
        return status;
    }
    snprintf(device->name, sizeof device->name, "%s", name_of(device->context));
    make_fork_safe();
    status = query(device);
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
