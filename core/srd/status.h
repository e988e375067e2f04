/* SPDX-License-Identifier: BSD-3-Clause */
/* The device's completion statuses (vendor_err), and what to tell the user about each. */
#ifndef EFAC_SRD_STATUS_H
#define EFAC_SRD_STATUS_H

#include "core/util/error.h"

enum efac_srd_status {
    EFAC_SRD_OK = 0,
    EFAC_SRD_FLUSHED = 1,
    EFAC_SRD_INTERNAL_ERROR = 2,
    EFAC_SRD_UNSUPPORTED = 3,
    EFAC_SRD_BAD_AH = 4,
    EFAC_SRD_BAD_LOCAL_KEY = 5,
    EFAC_SRD_BAD_LOCAL_LENGTH = 6,
    EFAC_SRD_BAD_REMOTE_ADDRESS = 7,
    EFAC_SRD_REMOTE_ABORT = 8,
    EFAC_SRD_NO_SUCH_QP = 9,
    EFAC_SRD_RNR = 10,
    EFAC_SRD_BAD_REMOTE_LENGTH = 11,
    EFAC_SRD_BAD_RESPONSE = 12,
    EFAC_SRD_UNRESPONSIVE = 13,
    EFAC_SRD_UNKNOWN_PEER = 14,
    EFAC_SRD_UNREACHABLE = 15,
    EFAC_SRD_FEATURE_MISMATCH = 18,
};

/* Did this one RDMA operation fail, leaving the path as good as before? */
static inline bool efac_srd_status_spares_path(unsigned status)
{
    return status == EFAC_SRD_BAD_LOCAL_KEY || status == EFAC_SRD_BAD_REMOTE_ADDRESS ||
           status == EFAC_SRD_UNKNOWN_PEER || status == EFAC_SRD_FEATURE_MISMATCH ||
           status == EFAC_SRD_RNR;
}

static inline bool efac_srd_status_blames_own_device(unsigned status)
{
    return status == EFAC_SRD_FLUSHED || status == EFAC_SRD_INTERNAL_ERROR;
}

/*
 * Fills in the cause and the fix, and returns the negated FI_E* code. The caller says whether the
 * peer has ever answered, because the device remembers that only for the present address handle.
 */
int efac_srd_status_explain(unsigned status, bool has_answered, const char *device,
                            efac_error *error);

#endif
