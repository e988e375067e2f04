/* SPDX-License-Identifier: BSD-3-Clause */
/* Locked memory, as the kernel counts it: per process, in whole pages, once per registration. */
#ifndef SOFTEFA_MEMLOCK_H
#define SOFTEFA_MEMLOCK_H

#include "fabric.h"

/* How many pages the range touches. */
uint64_t memlock_pages(uint64_t address, uint64_t length);

/* Whether this process may register that range as well. Returns 0 or an errno. */
int memlock_check(uint64_t address, uint64_t length);

/* Whether the NIC has pages left for it, over all its processes. Counts a refusal. */
bool memlock_nic_allows(struct nic *nic, uint64_t address, uint64_t length);

/* Whether one registration with remote write may span that range. Counts a refusal. */
bool memlock_write_allows(struct nic *nic, uint64_t address, uint64_t length);

void memlock_charge(const struct context *context, const struct mr *mr);
void memlock_refund(const struct context *context, const struct mr *mr);

#endif
