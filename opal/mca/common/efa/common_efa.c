/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and closes the process's endpoint. */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"
#include "opal/mca/common/efa/common_efa_staged.h"
#include "opal/mca/common/efa/why/why.h"

#include "opal/runtime/opal_progress.h"

efac_endpoint *opal_common_efa_endpoint;

static opal_common_efa_settings settings;
static opal_common_efa_one_sided btl;
static bool started;
static bool has_helper;

static void read_events(efac_endpoint *endpoint)
{
    do {
        if (btl.read_events) {
            btl.read_events();
        }
    } while (opal_common_efa_report_error(endpoint));
}

static void print_notice(const char *text)
{
    opal_common_efa_say("%s", text);
}

static void abort_with_text(const char *text)
{
    opal_common_efa_abort("%s", text);
}

static int progress_endpoint(void)
{
    return efac_progress(opal_common_efa_endpoint);
}

static void describe_job(efac_config *config, bool threaded)
{
    config->callbacks = (efac_callbacks){.pack = opal_common_efa_pack,
                                         .unpack = opal_common_efa_unpack,
                                         .events_ready = read_events,
                                         .notice = print_notice};
    config->callbacks.local_bindings = opal_common_efa_local_bindings;
    opal_common_efa_watch_peers(config);
    why_prepare(config);
    config->name = opal_common_efa_name_of(OPAL_PROC_MY_NAME);
    config->threaded = threaded;
    config->threads_started = &opal_uses_threads; /* any later session may raise it */
    config->rma = btl.read_events != NULL;
    config->rx_cq_data = btl.rx_cq_data;
    config->local_rank = (unsigned)opal_process_info.my_local_rank;
    config->local_ranks = (unsigned)opal_process_info.num_local_peers + 1;
    config->expect_remote_peers =
        opal_common_efa_job_size() > (config->shm ? config->local_ranks : 1);
}

_Noreturn static void stop_for_lack_of_device(const efac_config *config, const efac_info *info)
{
    char text[sizeof(efac_error) + 128];
    snprintf(text, sizeof text, "cannot reach the ranks on %s: %s",
             config->shm ? "other nodes" : "this node or others, since mtl_efa_shm is 0",
             info->why_no_device);
    opal_common_efa_abort_node(text);
}

void opal_common_efa_offer_one_sided(const opal_common_efa_one_sided *one_sided)
{
    btl = one_sided ? *one_sided : (opal_common_efa_one_sided){0};
}

struct opal_btl_efa_windows *opal_common_efa_btl_windows(void)
{
    return btl.windows;
}

void opal_common_efa_open(bool threaded)
{
    /* Check every time: the BTL may open the endpoint before the MTL has its parameters. */
    opal_common_efa_check_selection();
    opal_common_efa_settings checked = opal_common_efa_checked_settings();
    if (opal_common_efa_endpoint) {
        return;
    }
    efac_config *config = &settings.endpoint;
    efac_error error;
    efac_set_fatal_handler(abort_with_text);
    settings = checked;
    opal_common_efa_look_for_gpu();
    describe_job(config, threaded);
    if (efac_open(config, &opal_common_efa_endpoint, &error) != 0) {
        opal_common_efa_abort_node(error.text);
    }
    efac_info info;
    efac_query(opal_common_efa_endpoint, &info);
    if (!info.device && config->expect_remote_peers) {
        stop_for_lack_of_device(config, &info);
    }
    opal_common_efa_publish_address();
    opal_progress_register(progress_endpoint);
    opal_common_efa_staged_open();
    opal_common_efa_wrap_pmix_waits(true);
    opal_common_efa_keep_launcher_connection();
    has_helper = opal_common_efa_start_helper(config->disabled & EFAC_FEATURE_HELPER_THREAD,
                                              btl.progress_thread);
}

static void mend_datatypes(void)
{
    if (!opal_common_efa_mend_descriptions() || !opal_common_efa_mend_positions() ||
        !opal_common_efa_mend_local_copies() || !opal_common_efa_mend_gpu_buffers()) {
        opal_common_efa_abort("cannot correct Open MPI's handling of derived datatypes, so some "
                              "would carry wrong data. Fix: let the process call mprotect on its "
                              "own libraries, and use an Open MPI whose libopen-pal is shared.");
    }
}

/* Memory is watched only from here, when every library that may patch libc has been loaded. */
void opal_common_efa_start(void)
{
    if (started || !opal_common_efa_endpoint) {
        return;
    }
    started = true;
    opal_common_efa_restore_environment();
    opal_common_efa_track_communicators();
    opal_common_efa_avoid_han();
    mend_datatypes();
    opal_common_efa_mend_gpu_files();
    opal_common_efa_mend_reductions();
    opal_common_efa_report_missing_helper();
    efac_info info;
    efac_query(opal_common_efa_endpoint, &info);
    unsigned disabled = settings.endpoint.disabled;
    bool uses_rdma = info.device && (info.rdma_read || info.rdma_write) && info.registers_buffers;
    bool watches =
        info.device && !(disabled & EFAC_FEATURE_MR_CACHE) &&
        opal_common_efa_watch_memory(uses_rdma && !(disabled & EFAC_FEATURE_USERFAULTFD));
    if (settings.verbose) {
        opal_common_efa_say_what_is_used(&settings.endpoint, &info, watches && uses_rdma);
    }
    if (settings.stats) {
        opal_common_efa_guard_stats();
    }
    if (has_helper) {
        why_start(&settings.endpoint, settings.stats);
    }
}

/* Whichever component finalizes first closes: after windows, but before requests and datatypes. */
void opal_common_efa_close(void)
{
    if (!opal_common_efa_endpoint) {
        return;
    }
    char *summary = why_stop();
    efac_stop_helper(opal_common_efa_endpoint);
    opal_common_efa_freeze_stats();
    opal_common_efa_wrap_pmix_waits(false);
    opal_common_efa_staged_close();
    opal_progress_unregister(progress_endpoint);
    opal_common_efa_unwatch_memory();
    efac_close_report report;
    efac_close(opal_common_efa_endpoint, EFAC_CLOSE_DELIVER, &report);
    opal_common_efa_endpoint = NULL;
    started = false;
    opal_common_efa_has_gpu = false;
    opal_common_efa_forget_all();
    opal_common_efa_forget_communicators();
    if (report.losses.count > 0) {
        opal_common_efa_say(
            "%zu of this rank's sends were not received%s: their peers had ended, or "
            "were silent for %u s. Fix: receive every message before MPI_Finalize, "
            "or raise mtl_efa_close_timeout.",
            report.losses.count, opal_common_efa_name_losses(&report.losses).text,
            settings.endpoint.close_timeout_ms / 1000);
    }
    if (settings.stats) {
        opal_common_efa_unguard_stats();
        opal_common_efa_print_stats(&report.counters);
    }
    fputs(summary ? summary : "", stderr);
    free(summary);
}

void opal_common_efa_free_list_init(opal_free_list_t *list, opal_class_t *class, size_t extra,
                                    int growth)
{
    OBJ_CONSTRUCT(list, opal_free_list_t);
    /* This cannot fail, since the alignment is valid and no item is allocated yet. */
    (void)opal_free_list_init(list, class->cls_sizeof + extra, EFAC_CACHE_LINE, class, 0, 0, 0, -1,
                              growth, NULL, 0, NULL, NULL, NULL);
}
