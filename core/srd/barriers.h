/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Barriers between this CPU and the device, which C11's atomics do not cover. They are those of
 * rdma-core's own EFA provider. Tests on the software device cannot detect a missing barrier.
 */
#ifndef EFAC_SRD_BARRIERS_H
#define EFAC_SRD_BARRIERS_H

#include "core/util/compiler.h"

#include <stdint.h>

#if defined(__x86_64__)
#define EFAC_HAS_DEVICE_BARRIERS 1
/* NOLINTNEXTLINE(bugprone-macro-parentheses): asm takes only a bare string. */
#define EFAC_BARRIER(x86, arm) __asm__ volatile(x86 ::: "memory")
#elif defined(__aarch64__)
#include <arm_neon.h>
#define EFAC_HAS_DEVICE_BARRIERS 1
#define EFAC_BARRIER(x86, arm) __asm__ volatile(arm ::: "memory")
#else
#define EFAC_HAS_DEVICE_BARRIERS 0 /* and so verbs drives the queues */
#define EFAC_BARRIER(x86, arm) __builtin_trap()
#endif

/*
 * Orders all earlier stores, write-combining ones too, before all later ones: the last doorbell
 * before a batch's work requests, and those requests and their payloads before the next doorbell.
 */
EFAC_INLINE void efac_barrier_write_combining(void)
{
    EFAC_BARRIER("sfence", "dsb st");
}

/* Orders receive descriptors, in host memory, before the doorbell. x86 keeps stores in order. */
EFAC_INLINE void efac_barrier_to_device(void)
{
    EFAC_BARRIER("", "dmb oshst");
}

/* Orders the read of a completion's phase bit before reads of its other fields and of its data. */
EFAC_INLINE void efac_barrier_from_device(void)
{
    EFAC_BARRIER("lfence", "dmb oshld");
}

#define EFAC_DEVICE_BLOCK 64

/* Fills an aligned block of write-combining memory, each byte once, so that it is sent whole. */
EFAC_INLINE void efac_write_device_block(void *to, const uint64_t words[8])
{
#ifdef __aarch64__
    vst4q_u64(to, vld4q_u64(words));
#else
#pragma GCC unroll 8
    for (size_t word = 0; word < EFAC_DEVICE_BLOCK / sizeof words[0]; word++) {
        ((volatile uint64_t *)to)[word] = words[word];
    }
#endif
}

#endif
