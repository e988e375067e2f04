/* SPDX-License-Identifier: BSD-3-Clause */
/* Reports lost rails and peers to the job, and sends keepalives to peers that are waited for. */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#include "core/util/clock.h"

#include "ompi/runtime/mpiruntime.h"
#include "ompi/runtime/params.h"

bool (*opal_common_efa_any_window_errors_return)(void);

static uint64_t keepalive_interval_us;

static opal_process_name_t process_named(uint64_t name)
{
    return (opal_process_name_t){.jobid = (opal_jobid_t)(name >> 32), .vpid = (opal_vpid_t)name};
}

static const char *job_of(opal_process_name_t peer)
{
    return peer.jobid == OPAL_PROC_MY_NAME.jobid ? "" : " of another job";
}

void opal_common_efa_say_of_peer(const char *what, uint64_t name, const char *text)
{
    opal_process_name_t peer = process_named(name);
    char *host = opal_common_efa_host_of(opal_proc_for_name(peer));
    opal_common_efa_say("%s rank %u%s on %s: %s", what, (unsigned)peer.vpid, job_of(peer),
                        host ? host : "an unknown host", text);
    free(host);
}

static void describe_send(FILE *text, const efac_lost_send *send)
{
    opal_process_name_t peer = process_named(send->peer);
    fprintf(text, "to rank %u%s, ", (unsigned)peer.vpid, job_of(peer));
    if (send->tag < 0) {
        fputs("Open MPI's own", text);
    } else if (send->context == OPAL_COMMON_EFA_NULL_CONTEXT) {
        fputs("a fragment of pml/ob1", text);
    } else {
        fprintf(text, "tag %d", send->tag);
    }
    fprintf(text, ", %zu bytes%s", send->size, send->may_have_arrived ? ", unconfirmed" : "");
}

efac_error opal_common_efa_name_losses(const efac_losses *losses)
{
    efac_error names = {""};
    FILE *text = losses->named ? fmemopen(names.text, sizeof names.text, "w") : NULL;
    if (text) {
        for (size_t i = 0; i < losses->named; i++) {
            fputs(i ? "; " : " (", text);
            describe_send(text, &losses->first[i]);
        }
        fputs(losses->count > losses->named ? "; and more)" : ")", text);
        fclose(text);
    }
    return names;
}

/*
 * Can the job go on after a loss? Only if the program has asked to hear of errors, and the MTL or
 * ULFM can return them. Otherwise it stops at once, since the lost send may already be complete.
 */
static bool errors_may_return(void)
{
    if (opal_common_efa_selected_role() != OPAL_COMMON_EFA_AS_MTL) {
        return opal_common_efa_has_ulfm();
    }
    return opal_common_efa_any_errors_return() ||
           (opal_common_efa_any_window_errors_return && opal_common_efa_any_window_errors_return());
}

bool opal_common_efa_report_error(efac_endpoint *endpoint)
{
    efac_error_event event;
    fi_addr_t source;
    uint64_t name;
    if (efac_events_read_error(endpoint, &event, &source) < 0) {
        return false;
    }
    if (efac_av_name(endpoint, source, &name) == 0) {
        opal_common_efa_say_of_peer("cannot reach", name, event.error.text);
    } else {
        opal_common_efa_say("cannot reach any other node: %s", event.error.text);
    }
    efac_losses losses;
    efac_query_losses(endpoint, &losses);
    if (losses.count > 0) {
        opal_common_efa_say("sends lost so far: %zu%s", losses.count,
                            opal_common_efa_name_losses(&losses).text);
    }
    if (!errors_may_return()) {
        opal_common_efa_stop_job();
    }
    return true;
}

static void send_keepalive(uint64_t name)
{
    efac_check_on(opal_common_efa_endpoint, opal_common_efa_address_of(process_named(name)));
}

/* A rank of our own job cannot finalize before we do, unless MPI_Finalize has no barrier. */
static bool may_have_finalized(opal_process_name_t peer)
{
    return peer.jobid != OPAL_PROC_MY_NAME.jobid || ompi_async_mpi_finalize ||
           ompi_mpi_state != OMPI_MPI_STATE_INIT_COMPLETED;
}

/* A source that has finalized is an error for MPI_Probe, but not for MPI_Iprobe. */
static int keepalive_to_source(opal_process_name_t peer, bool waits)
{
    fi_addr_t address = opal_common_efa_address_of(peer);
    int status = efac_check_on(opal_common_efa_endpoint, address);
    if (status == 0 || (!waits && (efac_failure_is_an_end(status) || may_have_finalized(peer)))) {
        return 0;
    }
    efac_report_failure(opal_common_efa_endpoint, address);
    return status;
}

int opal_common_efa_keepalive_source(uint32_t context, int32_t rank, bool waits)
{
    static _Thread_local uint64_t due_us;
    uint64_t now = efac_now_us();
    if (now < due_us) {
        return 0;
    }
    uint64_t name = due_us ? opal_common_efa_name_of_source(context, rank) : EFAC_NO_NAME;
    due_us = now + keepalive_interval_us;
    return name == EFAC_NO_NAME ? 0 : keepalive_to_source(process_named(name), waits);
}

void opal_common_efa_watch_peers(efac_config *config)
{
    keepalive_interval_us = UINT64_C(1000) * config->keepalive_interval_ms;
    config->callbacks.notice_about = opal_common_efa_say_of_peer;
    config->callbacks.name_of_source = opal_common_efa_name_of_source;
    config->callbacks.waited_long = send_keepalive;
}
