/* SPDX-License-Identifier: BSD-3-Clause */
/* System calls for the hooks' own use. */
#ifndef OPAL_COMMON_EFA_SYSCALL_H
#define OPAL_COMMON_EFA_SYSCALL_H

#include <sys/syscall.h>

#define ARGUMENTS 6

/* Not through syscall(), which the hooks divert. Returns a negated errno on failure. */
static inline long enter_kernel(long number, const long argument[ARGUMENTS])
{
#if defined(__x86_64__)
    register long fourth __asm__("r10") = argument[3];
    register long fifth __asm__("r8") = argument[4];
    register long sixth __asm__("r9") = argument[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(argument[0]), "S"(argument[1]), "d"(argument[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long call __asm__("x8") = number;
    register long first __asm__("x0") = argument[0];
    register long second __asm__("x1") = argument[1];
    register long third __asm__("x2") = argument[2];
    register long fourth __asm__("x3") = argument[3];
    register long fifth __asm__("x4") = argument[4];
    register long sixth __asm__("x5") = argument[5];
    __asm__ volatile("svc 0"
                     : "+r"(first)
                     : "r"(call), "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "memory");
    return first;
#else
#error "EFA exists only on x86-64 and arm64"
#endif
}

#endif
