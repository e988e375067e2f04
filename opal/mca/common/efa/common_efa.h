/* SPDX-License-Identifier: BSD-3-Clause */
/* What the components share: the process's one endpoint, its parameters, and its peers. */
#ifndef OPAL_COMMON_EFA_H
#define OPAL_COMMON_EFA_H

#include "ompi_config.h"

#include "core/efacore.h"

#include "opal/mca/mca.h"
#include "opal/util/proc.h"

/* NULL except between the first open and the last close. */
extern efac_endpoint *opal_common_efa_endpoint;

void opal_common_efa_register_parameters(const mca_base_component_t *component);
/* A parameter of one component, checked with the endpoint's. */
void opal_common_efa_register_switch(const mca_base_component_t *component, const char *name,
                                     const char *help, bool *value);
void opal_common_efa_register_counters(const mca_base_component_t *component);

/* Did the user ask for efa in this framework's selection variable? */
bool opal_common_efa_is_named(const char *framework);
/* Is this entry of mca_pml still pml/cm's own, in an Open MPI laid out as our headers say? */
bool opal_common_efa_may_replace(const void *pml_entry);

/* Opens the endpoint and publishes its address, or stops the job with the reason. */
void opal_common_efa_open(bool threaded);
void opal_common_efa_close(void);

/* Inserts the peer if need be, or stops the job with the reason. */
fi_addr_t opal_common_efa_address_of(const opal_proc_t *proc);
void opal_common_efa_forget(const opal_proc_t *proc);

/* One line on stderr, after this rank's number and host. */
EFAC_PRINTF(1, 2) void opal_common_efa_say(const char *format, ...);
EFAC_PRINTF(1, 2) _Noreturn void opal_common_efa_abort(const char *format, ...);

#endif
