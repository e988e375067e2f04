/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Runs a few threads in every order, with every stale value that C11's release and acquire let a
 * load return. So it finds on any CPU what only a weakly ordered one would show.
 *
 * A thread is run again from its start for each step. It must depend on nothing but the results
 * of the calls below, which stand for all shared memory. That memory starts as zeroes.
 */
#ifndef TEST_INTERLEAVINGS_EXPLORER_H
#define TEST_INTERLEAVINGS_EXPLORER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef void explored_thread(unsigned index);

struct exploration {
    size_t states;
    size_t executions; /* in which every thread ended */
    const char *fault; /* the first, or NULL */
};

struct exploration explore(explored_thread *run, unsigned threads);

/* Prints the outcome, and returns an exit status. */
int explored_report(struct exploration result);

/* To show that a check can fail, the environment's RELAX names a function to weaken. */
bool explored_is_relaxed(const char *function);
memory_order explored_order(const char *function, memory_order order);

uint64_t explored_load(const void *address, memory_order order);
/* A store or a plain read that races with the last store or plain read there is a fault. */
void explored_store(const void *address, uint64_t value, memory_order order);
uint64_t explored_plain_read(const void *address);
/* Returns the value found. */
uint64_t explored_compare_exchange(const void *address, uint64_t expected, uint64_t desired,
                                   memory_order order);

uint64_t explored_fetch_add(const void *address, uint64_t addend, memory_order order);
/* Linux's membarrier: a full fence in every thread, wherever each has got to. */
void explored_membarrier(void);

/* In place of repeating the last load: another execution has that load see a later value. */
_Noreturn void explored_spin(void);
void explored_require(bool condition, const char *fault);

#endif
