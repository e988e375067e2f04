/* SPDX-License-Identifier: BSD-3-Clause */
/* Events that wait for a time on the wire's clock: a binary heap, earliest first. */
#ifndef SOFTEFA_TIMERS_H
#define SOFTEFA_TIMERS_H

#include "fabric.h"

void timers_add(uint32_t event, uint64_t due_ns);

/* Removes the earliest event and returns its index, if it is due by then; otherwise returns 0. */
uint32_t timers_take(uint64_t now_ns);

#endif
