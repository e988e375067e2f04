/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether a QP is made with unsolicited write receive: libfabric's FI_RX_CQ_DATA rules. */
#ifndef EFAC_SRD_NEGOTIATION_H
#define EFAC_SRD_NEGOTIATION_H

#include "core/util/error.h"

#include <rdma/fabric.h>

typedef struct efac_srd_hints {
    bool given;    /* otherwise the device decides the mode */
    uint64_t mode; /* FI_RX_CQ_DATA, if the user accepts it */
    bool rma;
} efac_srd_hints;

typedef struct efac_srd_terms {
    uint64_t mode;
    bool unsolicited;
    bool rma;
} efac_srd_terms;

static inline int efac_srd_negotiate(efac_srd_hints hints, bool device_has_unsolicited,
                                     efac_srd_terms *terms)
{
    bool consumes = hints.given ? hints.mode & FI_RX_CQ_DATA : !device_has_unsolicited;
    bool can_take_writedata = consumes || device_has_unsolicited;
    *terms = (efac_srd_terms){.mode = consumes ? FI_RX_CQ_DATA : 0,
                              .unsolicited = !consumes && device_has_unsolicited,
                              .rma = hints.rma && can_take_writedata};
    return hints.rma && !can_take_writedata ? -FI_ENODATA : 0;
}

#endif
