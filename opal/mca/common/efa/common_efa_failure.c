/* SPDX-License-Identifier: BSD-3-Clause */
/* What a lost rail or peer means to an MPI job, and which peers are waited for. */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#include "core/util/clock.h"

#include "ompi/errhandler/errhandler.h"

static uint64_t probe_interval_us;

static opal_process_name_t process_named(uint64_t name)
{
    return (opal_process_name_t){.jobid = (opal_jobid_t)(name >> 32), .vpid = (opal_vpid_t)name};
}

void opal_common_efa_say_of_peer(const char *what, uint64_t name, const char *text)
{
    opal_process_name_t peer = process_named(name);
    char *host = opal_common_efa_host_of(opal_proc_for_name(peer));
    opal_common_efa_say("%s rank %u%s on %s: %s", what, (unsigned)peer.vpid,
                        peer.jobid == OPAL_PROC_MY_NAME.jobid ? "" : " of another job",
                        host ? host : "an unknown host", text);
    free(host);
}

/*
 * What was lost may have been reported complete, and then no call would fail. So the job stops at
 * once, unless the program has asked to hear of errors and the MTL is there to return them.
 */
static bool errors_may_return(void)
{
    int contexts = opal_common_efa_is_named("mtl") ? opal_common_efa_context_count() : 0;
    for (int context = 0; context < contexts; context++) {
        const ompi_communicator_t *comm = ompi_comm_lookup((uint32_t)context);
        if (comm && comm->error_handler && comm->error_handler != MPI_ERRORS_ARE_FATAL) {
            return true;
        }
    }
    return false;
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
    if (!errors_may_return()) {
        opal_common_efa_stop_job();
    }
    return true;
}

/* A posted receive keeps its communicator alive. */
static uint64_t name_of_source(uint32_t context, int32_t rank)
{
    ompi_group_t *group = ompi_comm_lookup(context)->c_remote_group;
    return opal_common_efa_name_of(ompi_group_get_proc_name(group, rank));
}

static int check_on(uint64_t name)
{
    return efac_check_on(opal_common_efa_endpoint, opal_common_efa_address_of(process_named(name)));
}

static void waited_long(uint64_t name)
{
    check_on(name);
}

int opal_common_efa_check_on_source(uint32_t context, int32_t rank)
{
    static _Thread_local uint64_t due_us;
    uint64_t now = efac_now_us();
    if (now < due_us) {
        return 0;
    }
    bool first = due_us == 0;
    due_us = now + probe_interval_us;
    int status = first ? 0 : check_on(name_of_source(context, rank));
    /* Looking for messages from a rank that has finalized is no error. */
    return status == -FI_ECONNRESET || status == -FI_ENOENT ? 0 : status;
}

void opal_common_efa_watch_peers(efac_config *config)
{
    probe_interval_us = UINT64_C(1000) * config->probe_interval_ms;
    config->callbacks.notice_about = opal_common_efa_say_of_peer;
    config->callbacks.name_of_source = name_of_source;
    config->callbacks.waited_long = waited_long;
}
