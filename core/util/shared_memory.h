/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * System V memory, for processes with the same efac_address.node. It is marked for removal as soon
 * as it is made, so it has no name, does not count against /dev/shm, and is freed when the last
 * process detaches.
 */
#ifndef EFAC_UTIL_SHARED_MEMORY_H
#define EFAC_UTIL_SHARED_MEMORY_H

#include "core/util/compiler.h"

#include <stdint.h>

/* Makes zeroed memory. These two return NULL, with errno set, on failure. */
EFAC_EXPORT void *efac_shared_create(size_t size, int32_t *id);
EFAC_EXPORT void *efac_shared_attach(int32_t id);
EFAC_EXPORT void efac_shared_detach(void *memory);

#endif
