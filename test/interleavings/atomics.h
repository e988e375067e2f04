/* SPDX-License-Identifier: BSD-3-Clause */
/* Hands C11's atomics to the explorer, in the code that is included after this. */
#ifndef TEST_INTERLEAVINGS_ATOMICS_H
#define TEST_INTERLEAVINGS_ATOMICS_H

#include "test/interleavings/explorer.h"

__attribute__((unused)) static uint64_t wanted;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#undef atomic_load_explicit
#undef atomic_store_explicit
#undef atomic_fetch_add_explicit
#undef atomic_compare_exchange_weak
#undef atomic_compare_exchange_weak_explicit
#define atomic_load_explicit(address, order) explored_load(address, explored_order(__func__, order))
#define atomic_store_explicit(address, value, order) \
    explored_store(address, value, explored_order(__func__, order))
#define atomic_fetch_add_explicit(address, addend, order) \
    explored_fetch_add(address, addend, explored_order(__func__, order))
#define atomic_compare_exchange_weak_explicit(address, expected, desired, order, failure) \
    (wanted = *(expected),                                                                \
     (*(expected) = explored_compare_exchange(address, wanted, desired,                   \
                                              explored_order(__func__, order))) == wanted)
#define atomic_compare_exchange_weak(address, expected, desired) \
    atomic_compare_exchange_weak_explicit(address, expected, desired, memory_order_seq_cst, 0)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
