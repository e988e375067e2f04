/* SPDX-License-Identifier: BSD-3-Clause */
/* The core's unit tests; core.tap runs them. */
#include "test/unit/suite.h"

#include "test/softefa/softefa.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static suite *suites;

void suite_register(suite *added)
{
    suite **place = &suites;
    while (*place && strcmp((*place)->name, added->name) < 0) {
        place = &(*place)->next;
    }
    added->next = *place;
    *place = added;
}

static int run(const suite *chosen, const char *pattern)
{
    if (!softefa()) {
        fputs("core-tests: there is no software device. Fix: run it under softefa-run.\n", stderr);
        return EXIT_FAILURE;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    cmocka_set_test_filter(pattern);
    int failures = _cmocka_run_group_tests(chosen->name, chosen->tests, chosen->count, NULL, NULL);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    bool list = argc == 2 && strcmp(argv[1], "--list") == 0;
    for (const suite *each = suites; each; each = each->next) {
        if (list) {
            puts(each->name);
        } else if ((argc == 2 || argc == 3) && strcmp(argv[1], each->name) == 0) {
            return run(each, argv[2]);
        }
    }
    if (!list) {
        fputs("Usage: core-tests --list | SUITE [TEST_PATTERN]\n", stderr);
    }
    return list ? EXIT_SUCCESS : EXIT_FAILURE;
}
