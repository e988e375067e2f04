/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding a host's EFA devices. Needs neither MPI nor an endpoint. */
#ifndef EFAC_SRD_NICS_H
#define EFAC_SRD_NICS_H

#include "core/srd/locality.h"
#include "core/srd/spread.h"
#include "core/util/error.h"

#include <infiniband/verbs.h>

typedef struct efac_srd_nic {
    char name[IBV_SYSFS_NAME_MAX];
    struct ibv_context *context; /* NULL once it has been taken */
    efac_srd_locality locality;
} efac_srd_nic;

typedef struct efac_srd_nics {
    efac_srd_nic nic[EFAC_SRD_NICS_MAX];
    unsigned count;
} efac_srd_nics;

/*
 * Opens the devices in `allowed`, a comma-separated list, each once and in that order; with NULL or
 * "", all devices, sorted by name. Returns -FI_ENODEV when the host has none, and -FI_EINVAL when a
 * named device is missing; after an error there is nothing to close.
 */
int efac_srd_nics_find(efac_srd_nics *nics, const char *allowed, efac_error *error);
/* Hands the NIC's context over to the caller, who passes it to efac_srd_device_open. */
struct ibv_context *efac_srd_nic_take(efac_srd_nic *nic);
void efac_srd_nics_close(efac_srd_nics *nics);

#endif
