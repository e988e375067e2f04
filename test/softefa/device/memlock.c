/* SPDX-License-Identifier: BSD-3-Clause */
#include "memlock.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "context.h"

/* Over all contexts of this process. */
static uint64_t own_bytes;

static uint64_t page_bytes(uint64_t address, uint64_t length)
{
    uint64_t page = (uint64_t)getpagesize();

    return roundup(address % page + length, page);
}

uint64_t memlock_pages(uint64_t address, uint64_t length)
{
    return page_bytes(address, length) / (uint64_t)getpagesize();
}

/* CAP_IPC_LOCK lifts the kernel's limit but not this one, so that root can test it. */
static uint64_t limit_bytes(void)
{
    struct rlimit limit;

    if (fabric->knobs.memlock_from_rlimit && getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
        return limit.rlim_cur;
    }
    return fabric->knobs.memlock_bytes ? fabric->knobs.memlock_bytes : UINT64_MAX;
}

int memlock_check(uint64_t address, uint64_t length)
{
    uint64_t limit = limit_bytes();

    if (limit == 0) {
        return EPERM;
    }
    return own_bytes + page_bytes(address, length) > limit ? ENOMEM : 0;
}

bool memlock_nic_allows(struct nic *nic, uint64_t address, uint64_t length)
{
    uint64_t limit = fabric->knobs.max_pages * (uint64_t)getpagesize();
    bool refused = limit && nic->counts.locked_bytes + page_bytes(address, length) > limit;

    nic->counts.limit_refusals += refused;
    return !refused;
}

bool memlock_write_allows(struct nic *nic, uint64_t address, uint64_t length)
{
    bool refused = memlock_pages(address, length) >
                   knob_or(fabric->knobs.max_write_pages, NIC_MAX_WRITE_PAGES);

    nic->counts.limit_refusals += refused;
    return !refused;
}

void memlock_charge(const struct context *context, const struct mr *mr)
{
    struct softefa_counts *counts = &context_nic(context)->counts;
    uint64_t bytes = page_bytes(mr->address, mr->length);

    own_bytes += bytes;
    counts->locked_bytes += bytes;
    counts->peak_locked_bytes = MAX(counts->peak_locked_bytes, counts->locked_bytes);
}

void memlock_refund(const struct context *context, const struct mr *mr)
{
    uint64_t bytes = page_bytes(mr->address, mr->length);

    own_bytes -= context->pid == context_own_pid() ? bytes : 0;
    context_nic(context)->counts.locked_bytes -= bytes;
}

static void forget_parent(void)
{
    own_bytes = 0;
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}
