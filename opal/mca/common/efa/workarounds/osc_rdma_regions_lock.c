/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * osc/rdma locks a peer's list of regions exclusively (TAKEN), reads the list's length
 * (LENGTH_READ), and then tries to lock it shared. When that try backs off, we release the
 * exclusive lock in the same add (RELEASED), and turn osc/rdma's own release into an add of 0
 * (IDLE). That leaves only the shared lock, as in the versions without the fault.
 */
#include "opal/mca/common/efa/common_efa.h"

#define HAS_FAULT \
    (OMPI_MAJOR_VERSION == 4 && OMPI_RELEASE_VERSION >= 1 && OMPI_RELEASE_VERSION <= 4)
#define EXCLUSIVE (UINT64_C(1) << 63)
#define BACK_OFF UINT64_MAX /* adds -1 */
#define LENGTH_OFFSET 16    /* from the lock, in osc/rdma's state */

typedef enum stage {
    IDLE,
    TAKEN,
    LENGTH_READ,
    RELEASED
} stage;

/* The whole sequence lies within one MPI call. */
static _Thread_local struct {
    stage stage;
    const void *peer;
    uint64_t address;
} lock;

void opal_common_efa_regions_lock_see_swap(const void *peer, uint64_t address, uint64_t compare,
                                           uint64_t value)
{
    lock.stage = HAS_FAULT && compare == 0 && value == EXCLUSIVE ? TAKEN : IDLE;
    lock.peer = peer;
    lock.address = address;
}

void opal_common_efa_regions_lock_see_get(const void *peer, uint64_t address)
{
    if (lock.stage == TAKEN) {
        bool is_length = peer == lock.peer && address == lock.address + LENGTH_OFFSET;
        lock.stage = is_length ? LENGTH_READ : IDLE;
    }
}

uint64_t opal_common_efa_regions_lock_amend_add(const void *peer, uint64_t address,
                                                uint64_t operand)
{
    if (peer != lock.peer || address != lock.address) {
        return operand;
    }
    if (operand == BACK_OFF && lock.stage == LENGTH_READ) {
        lock.stage = RELEASED;
        return operand - EXCLUSIVE;
    }
    if (operand == EXCLUSIVE) {
        operand = lock.stage == RELEASED ? 0 : operand;
        lock.stage = IDLE;
    }
    return operand;
}
