/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef OPAL_COMMON_EFA_INTERNAL_H
#define OPAL_COMMON_EFA_INTERNAL_H

#include "opal/mca/common/efa/common_efa.h"

#include <stdatomic.h>

typedef struct opal_common_efa_settings {
    efac_config endpoint;
    bool stats;
    size_t verbose;
} opal_common_efa_settings;

/* The parameters' values. Stops the job if any parameter registered so far is invalid. */
opal_common_efa_settings opal_common_efa_checked_settings(void);

/* Undoes opal_common_efa_select's changes to the environment, so that no child inherits them. */
void opal_common_efa_restore_environment(void);

void opal_common_efa_say_what_is_used(const efac_config *config, const efac_info *info,
                                      bool caches);
/* Safe in a signal handler. */
void opal_common_efa_print_stats(const efac_counters *values);
/* From the first to the last, the counters are printed if the process ends. Freeze before closing.
 */
void opal_common_efa_guard_stats(void);
void opal_common_efa_freeze_stats(void);
void opal_common_efa_unguard_stats(void);
/* Prints them now instead. Safe in a signal handler. Returns false if they are not owed. */
bool opal_common_efa_print_last_stats(void);

void opal_common_efa_local_bindings(char **cpus, unsigned local_ranks);
/* From the launcher, for the caller to free, or NULL: this node's ranks with commas; a host name.
 */
char *opal_common_efa_local_peers(void);
char *opal_common_efa_launcher_host(uint32_t rank);

void opal_common_efa_publish_address(void);
void opal_common_efa_forget_all(void);
/* These read what a rank of this job has published. The first returns its size, or 0. */
size_t opal_common_efa_fetch(const char *key, uint32_t rank, void *value, size_t capacity);
bool opal_common_efa_published_address(uint32_t rank, efac_whole_address *address);

void opal_common_efa_track_communicators(void);
void opal_common_efa_forget_communicators(void);
/* Returns EFAC_NO_NAME if the communicator is gone. This and the next are safe on any thread. */
uint64_t opal_common_efa_name_of_source(uint32_t context, int32_t rank);
/* While the table is locked, its communicators stay. Take the endpoint's lock first. */
void opal_common_efa_lock_communicators(void);
void opal_common_efa_unlock_communicators(void);
const struct ompi_communicator_t *opal_common_efa_communicator(uint32_t context);
/* Under that lock too: how often one has been made or freed. */
uint64_t opal_common_efa_communicator_changes(void);
/* Has any communicator an error handler that may return? */
bool opal_common_efa_any_errors_return(void);

void opal_common_efa_watch_peers(efac_config *config);
void opal_common_efa_say_of_peer(const char *what, uint64_t name, const char *text);
/* Returns " (to rank 1, tag 7, 8 bytes; ...)", or an empty text if no send is named. */
efac_error opal_common_efa_name_losses(const efac_losses *losses);
/* If an error is next in the event queue, prints it and returns true, or stops the job. */
bool opal_common_efa_report_error(efac_endpoint *endpoint);
_Noreturn void opal_common_efa_stop_job(void);

/* Stops the job for a fault that all of a node's ranks find at once. Only the first prints it. */
_Noreturn void opal_common_efa_abort_node(const char *text);

/* Returns whether it runs. The second is for after the modex, when a rank can tell who else failed.
 */
bool opal_common_efa_start_helper(bool disabled, bool never_sleeps);
void opal_common_efa_report_missing_helper(void);

/* Makes the library that holds the address `member` call `function` in place of `name`. */
bool opal_common_efa_redirect(const void *member, const char *name, void *function);
/* The same for every library loaded so far, except the one that holds `function`. */
bool opal_common_efa_redirect_all(const char *name, void *function);

/* Returns whether registrations can be cached. */
bool opal_common_efa_watch_memory(bool with_userfaultfd);
void opal_common_efa_unwatch_memory(void);

#endif
