/* SPDX-License-Identifier: BSD-3-Clause */
/* Hosts, their NICs and the NICs' GIDs. A host lasts as long as the fabric. */
#ifndef SOFTEFA_HOST_H
#define SOFTEFA_HOST_H

#include "fabric.h"

/* NULL if there is none of that name. */
struct host *host_find(const char *name);

/* The host of this process's next context, made if need be; NULL after saying why not. */
struct host *host_of_process(void);

/* Overrides SOFTEFA_HOST for this process; NULL ends that. False if the name will not do. */
bool host_choose(const char *name);

/* For a forked child, which is a rank of its own. */
void host_forget_own(void);

struct nic *host_nic(const struct host *host, uint32_t number);

/* Sums the counts of one host, or with NULL of all. */
struct softefa_counts host_counts(const struct host *host);

void nic_gid(const struct nic *nic, uint8_t gid[GID_BYTES]);

/* NULL if no NIC has that GID. */
struct nic *nic_with_gid(const uint8_t gid[GID_BYTES]);

static inline uint32_t nic_count(void)
{
    return fabric->host_count * fabric->nics_per_host;
}

#endif
