/* SPDX-License-Identifier: BSD-3-Clause */
/* What differs among processors and kernels. scripts/check-arm64 adds 64 KiB pages. */
#include "test/unit/fixture.h"

#include <stdio.h>

static efac_info open_with_locked_memory(uint64_t bytes)
{
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.memlock_bytes = bytes;
    softefa()->set_knobs(knobs);
    efac_info info;
    efac_query(node_open()->endpoint, &info);
    return info;
}

TEST(the_locked_memory_that_is_asked_for_is_just_enough)
{
    static const char before_figure[] = "needs at least ";
    const char *advice = strstr(open_with_locked_memory(1).why_no_device, before_figure);
    REQUIRE(advice);
    uint64_t need = strtoull(advice + strlen(before_figure), NULL, 10) * EFAC_KIB;
    assert_null(open_with_locked_memory(need - 1).device);
    assert_non_null(open_with_locked_memory(need).device);
}

static jmp_buf after_fatal;
static efac_error last_words;

static void catch_fatal(const char *text)
{
    snprintf(last_words.text, sizeof last_words.text, "%s", text);
    longjmp(after_fatal, 1);
}

/* As from a kernel that hands out 52-bit addresses, or a malloc that tags them. */
TEST(a_map_refuses_an_entry_whose_address_has_no_room_for_the_stamp)
{
    efac_av av;
    efac_av_open(&av, FI_AV_MAP, false, sizeof(efac_peer_entry), NULL);
    efac_set_fatal_handler(catch_fatal);
    if (setjmp(after_fatal) == 0) {
        efac_av_promote(&av, (efac_peer_entry *)((uintptr_t)1 << EFAC_AV_STAMP_SHIFT));
    }
    efac_set_fatal_handler(NULL);
    assert_non_null(strstr(last_words.text, "Fix: set mtl_efa_av_type to table"));
}

SUITE("platform", ON_SRD(the_locked_memory_that_is_asked_for_is_just_enough),
      ON_SHM(a_map_refuses_an_entry_whose_address_has_no_room_for_the_stamp))
