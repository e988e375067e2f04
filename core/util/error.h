/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_UTIL_ERROR_H
#define EFAC_UTIL_ERROR_H

#include "core/util/compiler.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

/* Text for the user, in the form "Cause. Fix: what to do." */
typedef struct efac_error {
    char text[512];
} efac_error;

/* Formats the text. Returns `code`, a negative FI_E* value, for `return efac_error_set(...)`. */
EFAC_PRINTF(3, 4) int efac_error_set(efac_error *error, int code, const char *format, ...);

/* Called on an error that the process cannot survive. Should end the job, or abort() follows. */
typedef void efac_fatal_handler(const char *text);
EFAC_EXPORT void efac_set_fatal_handler(efac_fatal_handler *handler);
EFAC_COLD EFAC_PRINTF(1, 2) _Noreturn void efac_fatal(const char *format, ...);

/* Failed allocations are fatal, because a packet that has arrived cannot be refused. */
EFAC_EXPORT EFAC_COLD _Noreturn void efac_out_of_memory(size_t size);
__attribute__((returns_nonnull)) void *efac_alloc(size_t size);
EFAC_EXPORT __attribute__((returns_nonnull)) void *efac_alloc_zeroed(size_t size);
__attribute__((returns_nonnull)) void *efac_alloc_pages(size_t size); /* freed by munmap */

/* Grows an array, if need be, to hold `needed` items (not 0). New ones are zeroed. */
EFAC_EXPORT __attribute__((returns_nonnull)) void *efac_grow(void *items, size_t item_size,
                                                             size_t *capacity, size_t needed);

#endif
