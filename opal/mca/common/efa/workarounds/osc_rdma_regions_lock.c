/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Dynamic windows under Open MPI 4.1.1 to 4.1.4. There osc/rdma takes the lock on a remote peer's
 * list of regions exclusively, reads the list's length, and then waits for ever to take the same
 * lock shared. When it first backs off, we release the exclusive hold for it, and void its own
 * release later. That leaves the shared lock alone, which is all that later releases take.
 */
#include "opal/mca/btl/efa/btl_efa.h"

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
    const opal_btl_efa_peer *peer;
    uint64_t address;
} lock;

void opal_btl_efa_regions_lock_see_swap(const opal_btl_efa_peer *peer, uint64_t address,
                                        uint64_t compare, uint64_t value)
{
    lock.stage = OPAL_COMMON_EFA_OSC_LOCKS_REGIONS_TWICE && compare == 0 && value == EXCLUSIVE
                     ? TAKEN
                     : IDLE;
    lock.peer = peer;
    lock.address = address;
}

void opal_btl_efa_regions_lock_see_get(const opal_btl_efa_peer *peer, uint64_t address)
{
    if (lock.stage == TAKEN) {
        bool is_length = peer == lock.peer && address == lock.address + LENGTH_OFFSET;
        lock.stage = is_length ? LENGTH_READ : IDLE;
    }
}

uint64_t opal_btl_efa_regions_lock_amend_add(const opal_btl_efa_peer *peer, uint64_t address,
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
