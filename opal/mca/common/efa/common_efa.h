/* SPDX-License-Identifier: BSD-3-Clause */
/* What the components share: the process's one endpoint, its parameters, and its peers. */
#ifndef OPAL_COMMON_EFA_H
#define OPAL_COMMON_EFA_H

#include "ompi_config.h"

#include "core/efacore.h"
#include "opal/mca/common/efa/common_efa_role.h"
#include "opal/mca/common/efa/workarounds/workarounds.h"

#include "opal/class/opal_free_list.h"
#include "opal/mca/base/mca_base_pvar.h"
#include "opal/mca/mca.h"
#include "opal/util/proc.h"

#include <string.h>

/* Marks an argument that Open MPI's interface passes and we do not need. */
#define IGNORED __attribute__((unused))

/* Initializes the name and version in a component. The file must include config.h. */
#define OPAL_COMMON_EFA_NAME_AND_VERSION                                        \
    .mca_component_name = "efa", .mca_component_major_version = OMPI_EFA_MAJOR, \
    .mca_component_minor_version = OMPI_EFA_MINOR,                              \
    .mca_component_release_version = OMPI_EFA_RELEASE

/* The process's one endpoint, or NULL while it is closed. */
extern efac_endpoint *opal_common_efa_endpoint;

/* Registers the endpoint's parameters as mtl_efa_* and btl_efa_*. Both components call this. */
void opal_common_efa_register_parameters(void);
/* These register a parameter of one component. The second returns the index of the choice. */
void opal_common_efa_register_switch(const mca_base_component_t *component, const char *name,
                                     const char *help, bool by_default, bool *value);
unsigned opal_common_efa_register_choice(const mca_base_component_t *component, const char *name,
                                         const char *help, const char *const *choices,
                                         char **value);
void opal_common_efa_register_counters(const mca_base_component_t *component);
/* A counter of one component. */
void opal_common_efa_register_counter(const mca_base_component_t *component, const char *name,
                                      const char *help, mca_base_get_value_fn_t read,
                                      void *context);

/* The core's callbacks for datatypes. `packer` is an opal_convertor_t. */
size_t opal_common_efa_pack(void *packer, void *to, size_t size);
size_t opal_common_efa_unpack(void *packer, const void *from, size_t size, bool last);

/* How long a node's other ranks wait for its first rank to report a fault that they all have. */
#define OPAL_COMMON_EFA_FIRST_RANK_SECONDS 2

/*
 * Reads which role the user gave efa, and edits the selection variables of the frameworks that are
 * not open yet to match. Calling it again changes nothing.
 */
opal_common_efa_role opal_common_efa_select(void);
/* The result of the last opal_common_efa_select. */
opal_common_efa_role opal_common_efa_selected_role(void);
/* Stops the job if efa is named but cannot carry it. */
void opal_common_efa_check_selection(void);

typedef struct opal_common_efa_one_sided {
    efac_rx_cq_data rx_cq_data;
    bool progress_thread;
    void (*read_events)(void); /* until the queue is empty or an error is next */
    struct opal_btl_efa_windows *windows;
} opal_common_efa_one_sided;

/* Gives the endpoint the BTL's settings, before it opens. NULL withdraws them. */
void opal_common_efa_offer_one_sided(const opal_common_efa_one_sided *one_sided);
/* What the BTL offers osc/efa, or NULL. */
struct opal_btl_efa_windows *opal_common_efa_btl_windows(void);
/* While set, tells whether any window has an error handler that may return. */
extern bool (*opal_common_efa_any_window_errors_return)(void);
/*
 * Opens the endpoint and publishes its address, or stops the job with the reason. Opening or
 * closing again does nothing.
 */
void opal_common_efa_open(bool threaded);
/* Finishes opening, once the PML is chosen. Both components call this from add_procs. */
void opal_common_efa_start(void);
void opal_common_efa_close(void);

/* Returns the peer's address, inserting it in the AV on first use. Stops the job if it cannot. */
fi_addr_t opal_common_efa_address_of(opal_process_name_t name);
uint64_t opal_common_efa_name_of(opal_process_name_t name);
/* Our own job's addresses by rank, complemented, so that 0 means not yet inserted. */
_Atomic fi_addr_t *opal_common_efa_job_addresses(void);
/* Prepares the device to accept RDMA from every rank of this job, for osc/rdma. */
void opal_common_efa_admit_job(void);
void opal_common_efa_forget(opal_process_name_t name);
/* Tells the job which collectives coll/efa takes on this rank. */
void opal_common_efa_publish_collectives(uint8_t chosen);
/* Stops the job unless that rank has published the same. */
void opal_common_efa_require_collectives(opal_process_name_t name, uint8_t chosen);
/*
 * For a loop of MPI probes: sends that rank a keepalive once per mtl_efa_probe_interval, and
 * returns its failure, or 0. `waits` is true in MPI_Probe and false in MPI_Iprobe.
 */
int opal_common_efa_keepalive_source(uint32_t context, int32_t rank, bool waits);

/* Makes a list of `class`'s objects, each followed by `extra` bytes, `growth` at a time. */
void opal_common_efa_free_list_init(opal_free_list_t *list, opal_class_t *class, size_t extra,
                                    int growth);

/* Print one line on stderr, after this rank's number and host. The second then stops the job. */
EFAC_PRINTF(1, 2) void opal_common_efa_say(const char *format, ...);
EFAC_PRINTF(1, 2) _Noreturn void opal_common_efa_abort(const char *format, ...);

#endif
