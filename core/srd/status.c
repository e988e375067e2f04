/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/status.h"

#define CHECK_DEVICE "look in dmesg for what the efa driver reports, or replace the instance"
#define CHECK_PEER "find out why that rank or its host stopped"
#define OUR_BUG "report this to the ompi-efa project"

typedef struct explanation {
    int code;
    const char *cause;
    const char *fix;
} explanation;

static const explanation explanations[] = {
    [EFAC_SRD_FLUSHED] = {FI_EIO, "this rank's own device aborted its queued work", CHECK_DEVICE},
    [EFAC_SRD_INTERNAL_ERROR] = {FI_EIO, "this rank's own device had an internal error",
                                 CHECK_DEVICE},
    [EFAC_SRD_UNSUPPORTED] = {FI_EOPNOTSUPP, "the device does not support an operation", OUR_BUG},
    [EFAC_SRD_BAD_AH] = {FI_EINVAL, "the device rejected an address handle", OUR_BUG},
    [EFAC_SRD_BAD_LOCAL_KEY] = {FI_EACCES, "a local buffer is not registered",
                                "keep buffers allocated until their operations complete"},
    [EFAC_SRD_BAD_LOCAL_LENGTH] = {FI_EMSGSIZE, "a packet was too long", OUR_BUG},
    [EFAC_SRD_BAD_REMOTE_ADDRESS] = {FI_EACCES, "the remote buffer is not registered",
                                     "stay inside the window, and keep its memory allocated"},
    [EFAC_SRD_REMOTE_ABORT] = {FI_ECONNABORTED, "the remote device was reset", CHECK_PEER},
    [EFAC_SRD_NO_SUCH_QP] = {FI_ECONNRESET, "the peer's endpoint no longer exists",
                             "find out why that rank ended; it must receive its messages before "
                             "MPI_Finalize"},
    [EFAC_SRD_RNR] = {FI_EAGAIN, "the peer had no receive buffer", CHECK_PEER},
    [EFAC_SRD_BAD_REMOTE_LENGTH] = {FI_EMSGSIZE, "the peer's receive buffer was too short",
                                    OUR_BUG},
    [EFAC_SRD_BAD_RESPONSE] = {FI_EIO, "the peer's device gave an unexpected response",
                               CHECK_DEVICE},
    [EFAC_SRD_UNRESPONSIVE] = {FI_ETIMEDOUT, "the peer answered before, then fell silent",
                               CHECK_PEER},
    [EFAC_SRD_UNKNOWN_PEER] = {FI_ENOTCONN, "the peer has no address handle for this NIC", OUR_BUG},
    [EFAC_SRD_UNREACHABLE] = {FI_EHOSTUNREACH, "the peer never answered",
                              "put both instances in one subnet, with a security group that allows "
                              "all traffic to and from itself"},
    [EFAC_SRD_FEATURE_MISMATCH] = {FI_EOPNOTSUPP,
                                   "the peer's device lacks a feature that this rank used",
                                   "run on instances of one type"},
};

int efac_srd_status_explain(unsigned status, bool has_answered, const char *device,
                            efac_error *error)
{
    explanation found = {FI_EIO, "the device reported an unknown error", CHECK_DEVICE};
    if (status == EFAC_SRD_UNREACHABLE && has_answered) {
        found = explanations[EFAC_SRD_UNRESPONSIVE];
    } else if (status < EFAC_COUNT_OF(explanations) && explanations[status].cause) {
        found = explanations[status];
    }
    return efac_error_set(error, -found.code, "%s (%s, status %u). Fix: %s.", found.cause, device,
                          status, found.fix);
}
