/* SPDX-License-Identifier: BSD-3-Clause */
/* Applying an atomic operation to memory of this process. */
#include "core/rdm/rma/rma.h"

static uint64_t combine(const efac_atomic *atomic, uint64_t old)
{
    uint64_t mask = atomic->range.size == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
    uint64_t operand = atomic->operand & mask;
    switch (atomic->range.operation) {
    case EFAC_ATOMIC_ADD:
        return old + operand;
    case EFAC_ATOMIC_AND:
        return old & operand;
    case EFAC_ATOMIC_OR:
        return old | operand;
    case EFAC_ATOMIC_XOR:
        return old ^ operand;
    case EFAC_ATOMIC_LOGICAL_AND:
        return old && operand;
    case EFAC_ATOMIC_LOGICAL_OR:
        return old || operand;
    case EFAC_ATOMIC_LOGICAL_XOR:
        return !old != !operand;
    case EFAC_ATOMIC_SWAP:
        return operand;
    default:
        return old == (atomic->compare & mask) ? operand : old;
    }
}

static uint64_t apply_32(const efac_atomic *atomic, _Atomic uint32_t *word)
{
    uint32_t old = atomic_load(word);
    while (!atomic_compare_exchange_weak(word, &old, (uint32_t)combine(atomic, old))) {
    }
    return old;
}

static uint64_t apply_64(const efac_atomic *atomic, _Atomic uint64_t *word)
{
    uint64_t old = atomic_load(word);
    while (!atomic_compare_exchange_weak(word, &old, combine(atomic, old))) {
    }
    return old;
}

/* No CPU atomic is safe on such a word, so it is atomic only against this endpoint's operations. */
static uint64_t apply_unaligned(const efac_atomic *atomic, void *word)
{
    uint64_t old = 0;
    memcpy(&old, word, atomic->range.size);
    uint64_t result = combine(atomic, old);
    memcpy(word, &result, atomic->range.size);
    return old;
}

uint64_t efac_atomic_apply(const efac_atomic *atomic)
{
    void *word = (void *)(uintptr_t)atomic->range.address;
    if (atomic->range.address & (atomic->range.size - 1)) {
        return apply_unaligned(atomic, word);
    }
    return atomic->range.size == sizeof(uint32_t) ? apply_32(atomic, word) : apply_64(atomic, word);
}
