/* A system call that no hook in libc can see. Returns a negated errno on failure. */
#ifndef TEST_RAW_SYSCALL_H
#define TEST_RAW_SYSCALL_H

#include <stddef.h>
#include <sys/syscall.h>

/* The fifth and sixth arguments are 0. */
static inline long raw_syscall(long number, const void *start, size_t size, long third, long fourth)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = fourth;
    register long r8 __asm__("r8") = 0;
    register long r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(start), "S"(size), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = (long)start;
    register size_t x1 __asm__("x1") = size;
    register long x2 __asm__("x2") = third;
    register long x3 __asm__("x3") = fourth;
    register long x4 __asm__("x4") = 0;
    register long x5 __asm__("x5") = 0;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#endif
}

#endif
