/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the BTL offers osc/efa. Open MPI's BTL interface has no writedata, and its registration
 * cannot say which ranks may come.
 */
#ifndef OPAL_BTL_EFA_WINDOWS_H
#define OPAL_BTL_EFA_WINDOWS_H

#include "opal/mca/common/efa/common_efa_compat.h"

#define OPAL_BTL_EFA_NOTICE_BITS 30
#define OPAL_BTL_EFA_NO_NOTICE UINT32_MAX

struct mca_btl_base_registration_handle_t {
    efac_part_keys part_keys; /* first, so that a put passes them on without arithmetic */
    efac_key key;
};

_Static_assert(sizeof(mca_btl_base_registration_handle_t) <= MCA_BTL_REG_HANDLE_MAX_SIZE,
               "Open MPI keeps handles in buffers of this size");

typedef struct opal_btl_efa_windows {
    /* Opens memory to peers' puts and gets. Returns false if too many regions are open. */
    bool (*expose)(void *base, size_t size, mca_btl_base_registration_handle_t *handle);
    void (*withdraw)(const mca_btl_base_registration_handle_t *handle);
    /* Starts an EFAC_PUT or EFAC_GET. A put with a `notice` hands it to the target's `noticed`. */
    void (*start)(fi_addr_t target, efac_rma *rma, uint32_t notice);
    /* Set by osc/efa. Runs after the put's data has landed, with no lock held. */
    void (*noticed)(uint32_t notice);
    /* btl_efa_put_notify, and its counters for puts that have come another way. */
    const bool *notifies_puts;
    void (*count_notified)(size_t bytes, unsigned puts);
} opal_btl_efa_windows;

#endif
