/* SPDX-License-Identifier: BSD-3-Clause */
#include "doorbell.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "context.h"
#include "mappings.h"
#include "qp.h"
#include "store.h"

/* A doorbell's place in the page tells its QP. */
enum {
    TRAP_PAGE_BYTES = FABRIC_MAX_QPS * sizeof(uint32_t)
};
_Static_assert(TRAP_PAGE_BYTES == 4096, "the doorbells fill the smallest page");

static const uint64_t trap_key = sizeof(struct fabric);

static struct sigaction clients_action;
static atomic_bool handling;

/* By QP: where its doorbell was last found, which spares a look at the mappings. */
static _Atomic uintptr_t known_addresses[FABRIC_MAX_QPS];

/* NULL if the fault is none of ours. */
static struct qp *qp_at(uintptr_t address)
{
    size_t index = address % TRAP_PAGE_BYTES / sizeof(uint32_t);
    struct mapping mapping;

    if (known_addresses[index] != address &&
        !(mapping_around(address, address + 1, &mapping) && mapping.file_offset == trap_key)) {
        return NULL;
    }
    known_addresses[index] = address;
    return fabric->qps[index].used ? &fabric->qps[index] : NULL;
}

static void ring(struct qp *qp, uint32_t value)
{
    struct softefa_counts *counts = &qp_nic(qp)->counts;
    uint32_t limit = qp_context(qp)->doorbell_batch;
    uint32_t batch = (uint16_t)(value - qp_memory(qp)->sq_doorbell) * qp->wqe_bytes / WQE_BYTES;

    counts->doorbells++;
    counts->full_batches += batch == limit;
    if (batch > limit) {
        context_abort(qp_context(qp),
                      "send queue of QP %u: one doorbell announces %u blocks of 64 bytes, and the "
                      "batch limit is %u. Ring at least every max_batch requests.",
                      qp->qpn, batch, limit);
    }
    qp_memory(qp)->sq_doorbell = value;
}

/* The interrupted code is the client's, which never holds the fabric's lock. */
static void on_bus_error(int number, siginfo_t *info, void *machine)
{
    int callers_errno = errno;
    struct qp *qp = info->si_code == BUS_ADRERR ? qp_at((uintptr_t)info->si_addr) : NULL;
    uint32_t value;

    if (!qp) {
        /* A fault comes again by itself. */
        handling = false;
        sigaction(number, &clients_action, NULL);
        if (info->si_code <= 0) {
            raise(number);
        }
    } else if (store_skip(machine, &value)) {
        fabric_lock();
        ring(qp, value);
        fabric_unlock();
    } else {
        complain("the doorbell of QP %u takes only a 32-bit store from a register.", qp->qpn);
        abort();
    }
    errno = callers_errno;
}

static void install_handler(void)
{
    struct sigaction ours = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    struct sigaction previous;

    handling = false; /* or our own call would come back here */
    sigaction(SIGBUS, &ours, &previous);
    handling = true;
    if (previous.sa_sigaction != on_bus_error) {
        clients_action = previous;
    }
}

void doorbell_keep_handler(void)
{
    if (handling) {
        install_handler();
    }
}

void doorbell_trap(const struct qp *qp, struct abi_qp_reply *reply)
{
    if (!fabric->knobs.trap_doorbells) {
        return;
    }
    if (!FABRIC_CAN_TRAP_DOORBELLS) {
        complain("doorbells can be trapped only on x86-64. Leave trap_doorbells off.");
        abort();
    }
    install_handler();
    known_addresses[INDEX_OF(qp, qps)] = 0;
    reply->sq_doorbell_key = trap_key;
    reply->sq_doorbell_offset = INDEX_OF(qp, qps) * (uint32_t)sizeof(uint32_t);
}
