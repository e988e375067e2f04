/* SPDX-License-Identifier: BSD-3-Clause */
/* Each file of tests ends with SUITE, which makes it known to main.c and so to core.tap. */
#ifndef UNIT_SUITE_H
#define UNIT_SUITE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "core/util/compiler.h"

typedef struct suite {
    const char *name;
    const struct CMUnitTest *tests;
    size_t count;
    struct suite *next;
} suite;

void suite_register(suite *added);

#define SUITE(suite_name, ...)                                               \
    __attribute__((constructor)) static void register_this_suite(void)       \
    {                                                                        \
        static const struct CMUnitTest tests[] = {__VA_ARGS__};              \
        static suite self = {suite_name, tests, EFAC_COUNT_OF(tests), NULL}; \
        suite_register(&self);                                               \
    }

#define TEST(name) static void name(void **state __attribute__((unused)))

/* As assert_true, but the compiler and the analyser know that a failure does not return. */
#define REQUIRE(condition) ((condition) ? (void)0 : fail_at(#condition, __FILE__, __LINE__))
_Noreturn void fail_at(const char *condition, const char *file, int line);

/* A number below `bound`, from the sequence that *seed stands for. */
uint32_t random_below(uint64_t *seed, uint32_t bound);

/* Data that differs with `serial` and with its offset. */
void pattern_fill(uint8_t *bytes, size_t size, uint32_t serial);
void assert_pattern(const uint8_t *bytes, size_t size, uint32_t serial);

#endif
