/* A system call that no hook in libc can see. Returns a negated errno on failure. */
#ifndef TEST_RAW_SYSCALL_H
#define TEST_RAW_SYSCALL_H

#include <stddef.h>

#include "opal/mca/common/efa/common_efa_syscall.h"

/* The fifth and sixth arguments are 0. */
static inline long raw_syscall(long number, const void *start, size_t size, long third, long fourth)
{
    return enter_kernel(number, (long[ARGUMENTS]){(long)start, (long)size, third, fourth});
}

#endif
