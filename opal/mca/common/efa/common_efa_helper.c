/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts the core's helper thread, and tells the user if it cannot. */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

/* Published by a rank whose helper has not started. */
#define MODEX_KEY "ompi-efa.no-helper"

static int unreported_error;

static void publish_failure(void)
{
    bool failed = true;
    int status;
    OPAL_MODEX_SEND_VALUE(status, OPAL_COMMON_EFA_PMIX(GLOBAL), MODEX_KEY, &failed,
                          OPAL_COMMON_EFA_PMIX_TYPE(BOOL));
    (void)status; /* at worst the next rank reports it too */
}

static bool has_failed(opal_vpid_t rank)
{
    opal_process_name_t name = {.jobid = OPAL_PROC_MY_NAME.jobid, .vpid = rank};
    bool failed = false;
    bool *into = &failed;
    int status;
    OPAL_MODEX_RECV_VALUE_IMMEDIATE(status, MODEX_KEY, &name, &into,
                                    OPAL_COMMON_EFA_PMIX_TYPE(BOOL));
    return status == OPAL_SUCCESS && failed;
}

bool opal_common_efa_start_helper(bool disabled, bool never_sleeps)
{
    int error = disabled ? 0 : -efac_start_helper(opal_common_efa_endpoint, never_sleeps);
    if (never_sleeps && (disabled || error)) {
        opal_common_efa_abort("cannot start the progress thread: %s. Fix: %s, or set "
                              "btl_efa_progress_thread to 0.",
                              disabled ? "mtl_efa_disable lists helper_thread" : strerror(error),
                              disabled ? "take it out" : "raise ulimit -u");
    }
    if (disabled || error) {
        efac_hold_nothing(opal_common_efa_endpoint);
    }
    if (error) {
        unreported_error = error;
        publish_failure();
    }
    return !disabled && !error;
}

/* A rank stays silent if the first rank or the one before it has the same to say. */
void opal_common_efa_report_missing_helper(void)
{
    static bool reported; /* for all sessions */
    opal_vpid_t rank = OPAL_PROC_MY_NAME.vpid;
    if (!unreported_error || reported) {
        return;
    }
    reported = true;
    if (rank == 0 || !(has_failed(0) || has_failed(rank - 1))) {
        opal_common_efa_say("cannot start the helper thread (%s), here and perhaps on later ranks, "
                            "so their messages move only during MPI calls. Fix: raise ulimit -u, "
                            "or the container's limit on processes.",
                            strerror(unreported_error));
    }
}
