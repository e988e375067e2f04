/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/unit/suite.h"

#include "opal/mca/common/efa/common_efa_patch.h"

enum {
    ORIGINAL = 1,
    FIRST_REPLACEMENT,
    SECOND_REPLACEMENT
};

typedef int callback(void);
typedef int caller(callback *call);

/* Each returns what `call` does. As in libc's wrappers, that comes back within its first bytes. */
caller plain_caller;
caller marked_caller;

#if defined(__x86_64__)
#define MARK "endbr64;"
#define BODY "mov $0, %eax; push %rax; call *%rdi; pop %rcx; ret;"
#else
#define MARK "hint 34;" /* bti c */
#define BODY "str x30, [sp, -16]!; blr x0; ldr x30, [sp], 16; ret;"
#endif
__asm__(".pushsection .text; .globl plain_caller, marked_caller;"
        ".balign 16; plain_caller:" BODY ".balign 16; marked_caller:" MARK BODY ".popsection");

static caller *volatile patched;

static int first_replacement(callback *call)
{
    (void)call;
    return FIRST_REPLACEMENT;
}

static int second_replacement(callback *call)
{
    (void)call;
    return SECOND_REPLACEMENT;
}

static int patch_the_caller(void)
{
    assert_true(opal_common_efa_patch((void *)patched, (void *)first_replacement));
    return ORIGINAL;
}

TEST(a_call_under_way_finishes_in_the_original)
{
    caller *const callers[] = {plain_caller, marked_caller};
    for (size_t i = 0; i < EFAC_COUNT_OF(callers); i++) {
        patched = callers[i];
        assert_int_equal(patched(patch_the_caller), ORIGINAL);
        assert_int_equal(patched(NULL), FIRST_REPLACEMENT);
        assert_true(opal_common_efa_patch((void *)patched, (void *)second_replacement));
        assert_int_equal(patched(NULL), SECOND_REPLACEMENT);
    }
}

SUITE("patch", cmocka_unit_test(a_call_under_way_finishes_in_the_original))
