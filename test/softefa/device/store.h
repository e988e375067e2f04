/* SPDX-License-Identifier: BSD-3-Clause */
/* Decodes the instruction at which a signal stopped a thread. */
#ifndef SOFTEFA_STORE_H
#define SOFTEFA_STORE_H

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* If it stores a 32-bit register, gives the value and moves the thread past it. x86-64 only. */
bool store_skip(ucontext_t *machine, uint32_t *value);

#endif
