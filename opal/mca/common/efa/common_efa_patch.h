/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef OPAL_COMMON_EFA_PATCH_H
#define OPAL_COMMON_EFA_PATCH_H

#include <stdbool.h>

/*
 * Sends every later call of `function` to `replacement`, for good. Calls that other threads have
 * under way finish in the original. Returns false if the code cannot be changed.
 */
bool opal_common_efa_patch(void *function, const void *replacement);

#endif
