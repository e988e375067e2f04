/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/unit/suite.h"

#include <stdlib.h>

void fail_at(const char *condition, const char *file, int line)
{
    _assert_true(false, condition, file, line);
    abort();
}

uint32_t random_below(uint64_t *seed, uint32_t bound)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*seed >> 33) % bound;
}

static uint8_t pattern_byte(size_t offset, uint32_t serial)
{
    uint32_t mixed = (uint32_t)offset * 0x9e3779b1U;
    return (uint8_t)((mixed >> 24) + (mixed >> 11) + (serial >> offset % 4 * 8) + serial * 2);
}

void pattern_fill(uint8_t *bytes, size_t size, uint32_t serial)
{
    for (size_t offset = 0; offset < size; offset++) {
        bytes[offset] = pattern_byte(offset, serial);
    }
}

void assert_pattern(const uint8_t *bytes, size_t size, uint32_t serial)
{
    for (size_t offset = 0; offset < size; offset++) {
        if (bytes[offset] != pattern_byte(offset, serial)) {
            fail_msg("byte %zu of %zu is not that of pattern %u", offset, size, serial);
        }
    }
}
