/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef OPAL_COMMON_EFA_INTERNAL_H
#define OPAL_COMMON_EFA_INTERNAL_H

#include "opal/mca/common/efa/common_efa.h"

typedef struct opal_common_efa_settings {
    efac_config endpoint;
    bool stats;
    bool verbose;
} opal_common_efa_settings;

/* Stops the job if a parameter registered so far has a value that it may not have. */
void opal_common_efa_check_parameters(void);
void opal_common_efa_read_settings(opal_common_efa_settings *settings);

void opal_common_efa_print_stats(const efac_counters *values);

void opal_common_efa_local_bindings(char **cpus, unsigned local_ranks);

void opal_common_efa_publish_address(void);
void opal_common_efa_forget_all(void);

void opal_common_efa_watch_peers(efac_config *config);
void opal_common_efa_say_of_peer(const char *what, uint64_t name, const char *text);
/* Reads an error from the event queue, if one is next, and stops the job unless it may go on. */
bool opal_common_efa_report_error(efac_endpoint *endpoint);
_Noreturn void opal_common_efa_stop_job(void);

/* For a fault that every rank of a node finds at once: only one of them speaks. */
_Noreturn void opal_common_efa_abort_node(const char *text);

void opal_common_efa_start_progress_thread(void);
void opal_common_efa_stop_progress_thread(void);

/* Returns what `wait` returned. */
int opal_common_efa_serve_during(int (*wait)(const void *arguments), const void *arguments);
/* Makes the library that holds the address `member` call `function` in place of `name`. */
bool opal_common_efa_redirect(const void *member, const char *name, void *function);
void opal_common_efa_wrap_runtime(void);
void opal_common_efa_unwrap_runtime(void);

void opal_common_efa_watch_memory(void);
void opal_common_efa_unwatch_memory(void);

#endif
