/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/nics.h"

#include <errno.h>
#include <infiniband/efadv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct candidates {
    struct ibv_context *contexts[EFAC_SRD_NICS_MAX];
    bool listed[EFAC_SRD_NICS_MAX]; /* the context now belongs to the efac_srd_nics */
    unsigned count;
    int open_errno; /* from a device that could not be opened */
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

/* Only an EFA device answers efadv. Its name is no guide: udev renames efa_0 to rdmap0s6. */
static void open_if_efa(candidates *found, struct ibv_device *device)
{
    struct ibv_context *context = ibv_open_device(device);
    if (!context) {
        found->open_errno = errno;
        return;
    }
    struct efadv_device_attr attributes;
    if (found->count < EFAC_SRD_NICS_MAX &&
        efadv_query_device(context, &attributes, sizeof attributes) == 0) {
        found->contexts[found->count++] = context;
    } else {
        ibv_close_device(context);
    }
}

static void open_efa_devices(candidates *found)
{
    int count = 0;
    struct ibv_device **devices = ibv_get_device_list(&count);
    if (!devices) {
        return;
    }
    for (int i = 0; i < count; i++) {
        open_if_efa(found, devices[i]);
    }
    ibv_free_device_list(devices);
    qsort(found->contexts, found->count, sizeof(void *), compare_names);
}

static int report_no_device(const candidates *found, efac_error *error)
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

/* Returns found->count if no device has the name. */
static unsigned index_of_name(const candidates *found, const char *name, size_t length)
{
    for (unsigned i = 0; i < found->count; i++) {
        const char *candidate = name_of(found->contexts[i]);
        if (strlen(candidate) == length && strncmp(candidate, name, length) == 0) {
            return i;
        }
    }
    return found->count;
}

static void list_once(efac_srd_nics *nics, candidates *found, unsigned index)
{
    if (!found->listed[index]) {
        found->listed[index] = true;
        efac_srd_nic *nic = &nics->nic[nics->count++];
        nic->context = found->contexts[index];
        snprintf(nic->name, sizeof nic->name, "%s", name_of(nic->context));
        efac_srd_locality_read(&nic->locality, nic->context->device->ibdev_path);
    }
}

static int list_named(efac_srd_nics *nics, candidates *found, const char *names, efac_error *error)
{
    for (const char *name = names;; name++) {
        size_t length = strcspn(name, ",");
        unsigned index = index_of_name(found, name, length);
        if (index == found->count) {
            return report_unknown_name(found, name, length, error);
        }
        list_once(nics, found, index);
        name += length;
        if (*name == '\0') {
            return 0;
        }
    }
}

int efac_srd_nics_find(efac_srd_nics *nics, const char *allowed, efac_error *error)
{
    candidates found = {0};
    nics->count = 0;
    open_efa_devices(&found);
    if (found.count == 0) {
        return report_no_device(&found, error);
    }
    bool narrowed = allowed && *allowed;
    int status = narrowed ? list_named(nics, &found, allowed, error) : 0;
    for (unsigned i = 0; i < found.count; i++) {
        if (!narrowed) {
            list_once(nics, &found, i);
        } else if (!found.listed[i]) {
            ibv_close_device(found.contexts[i]);
        }
    }
    if (status) {
        efac_srd_nics_close(nics);
    }
    return status;
}

struct ibv_context *efac_srd_nic_take(efac_srd_nic *nic)
{
    struct ibv_context *context = nic->context;
    nic->context = NULL;
    return context;
}

void efac_srd_nics_close(efac_srd_nics *nics)
{
    for (unsigned i = 0; i < nics->count; i++) {
        if (nics->nic[i].context) {
            ibv_close_device(nics->nic[i].context);
        }
        efac_srd_locality_free(&nics->nic[i].locality);
    }
    nics->count = 0;
}
