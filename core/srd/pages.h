/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_SRD_PAGES_H
#define EFAC_SRD_PAGES_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Are these pages known to be the process's own? A file's, or shared ones, can be replaced with no
 * call of this process: by truncating the file, or punching a hole in it. They must be resident.
 */
bool efac_pages_are_private(uintptr_t start, uintptr_t end);

#endif
