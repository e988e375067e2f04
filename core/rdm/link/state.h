/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_RDM_LINK_STATE_H
#define EFAC_RDM_LINK_STATE_H

#include "core/av/address.h"
#include "core/srd/mr_cache.h"

typedef struct efac_registration {
    efac_mr *on_rail[EFAC_RAILS_MAX];
    bool of_window;
} efac_registration;

#endif
