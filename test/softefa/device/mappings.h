/* SPDX-License-Identifier: BSD-3-Clause */
/* This process's address space, as the kernel lists it. Safe in a signal handler. */
#ifndef SOFTEFA_MAPPINGS_H
#define SOFTEFA_MAPPINGS_H

#include <stdbool.h>
#include <stdint.h>

struct mapping {
    uint64_t start, end;
    uint64_t file_offset;
};

/* The mappings that hold the first and the last byte of a range, and all between, as one. False
 * if /proc is missing or the range lies beyond every mapping. */
bool mapping_around(uint64_t start, uint64_t end, struct mapping *found);

#endif
