/* SPDX-License-Identifier: BSD-3-Clause */
/* Registration, puts and gets for osc/efa. */
#include "opal/mca/btl/efa/btl_efa.h"

bool opal_btl_efa_register(void *base, size_t size, unsigned access,
                           mca_btl_base_registration_handle_t *handle)
{
    if (efac_register(opal_common_efa_endpoint, base, size, access, &handle->key) != 0) {
        return false;
    }
    efac_query_part_keys(opal_common_efa_endpoint, &handle->key, &handle->part_keys);
    return true;
}

/* Allowing atomics is what marks a region as a window's, which a lost rail must not outlast. */
static bool expose(void *base, size_t size, mca_btl_base_registration_handle_t *handle)
{
    return opal_btl_efa_register(base, size,
                                 EFAC_REMOTE_READ | EFAC_REMOTE_WRITE | EFAC_REMOTE_ATOMIC, handle);
}

static void withdraw(const mca_btl_base_registration_handle_t *handle)
{
    efac_deregister(opal_common_efa_endpoint, &handle->key);
}

static void start_for_window(fi_addr_t target, efac_rma *rma, uint32_t notice)
{
    if (notice != OPAL_BTL_EFA_NO_NOTICE) {
        rma->operation = EFAC_WRITEDATA;
        rma->data = OPAL_BTL_EFA_KIND_NOTICE | notice;
    } else if (opal_btl_efa_put_notify && rma->operation == EFAC_PUT) {
        rma->operation = EFAC_WRITEDATA;
        rma->data = OPAL_BTL_EFA_KIND_PUT;
    }
    int status = efac_rma_start(opal_common_efa_endpoint, target, rma);
    if (status != 0) {
        rma->request.status = status;
        rma->request.complete(&rma->request);
    }
}

opal_btl_efa_windows opal_btl_efa_for_windows = {.expose = expose,
                                                 .withdraw = withdraw,
                                                 .start = start_for_window,
                                                 .notifies_puts = &opal_btl_efa_put_notify,
                                                 .count_notified = opal_btl_efa_count_notified};
