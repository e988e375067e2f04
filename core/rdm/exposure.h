/* SPDX-License-Identifier: BSD-3-Clause */
/* One buffer registered for peers' RDMA on each rail. */
#ifndef EFAC_RDM_EXPOSURE_H
#define EFAC_RDM_EXPOSURE_H

#include "core/efacore.h"
#include "core/srd/mr_cache.h"

typedef struct efac_registration {
    efac_mr *on_rail[EFAC_RAILS_MAX];
    bool of_window;
} efac_registration;

/* Tries the rails in the set `rails`, and returns the keys of those that took it. */
efac_device_keys efac_register_buffer(efac_endpoint *endpoint, efac_registration *registration,
                                      unsigned rails, const void *base, size_t size,
                                      unsigned access);
/* The same for a window, on every rail. */
efac_device_keys efac_register_window(efac_endpoint *endpoint, efac_registration *registration,
                                      const void *base, size_t size, unsigned access);
void efac_deregister_buffer(efac_endpoint *endpoint, efac_registration *registration);

#endif
