/* SPDX-License-Identifier: BSD-3-Clause */
#include "memory.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi.h"
#include "context.h"
#include "memlock.h"
#include "pinning.h"
#include "quota.h"

/* An lkey is a generation above a table index. An rkey differs, so that a mix-up shows. */
enum {
    KEY_GENERATIONS = (LKEY_MASK + 1) / FABRIC_MAX_MRS,
    RKEY_MARK = 0x5e000000,
};

struct pd *pd_find(const struct context *context, uint32_t handle)
{
    if (handle >= FABRIC_MAX_PDS) {
        return NULL;
    }
    struct pd *pd = &fabric->pds[handle];
    return pd->used && pd->context == INDEX_OF(context, contexts) ? pd : NULL;
}

int pd_create(const struct command *command)
{
    uint32_t index = 0;

    while (index < FABRIC_MAX_PDS && fabric->pds[index].used) {
        index++;
    }
    if (index == FABRIC_MAX_PDS || command->nic->pds == NIC_MAX_PDS) {
        return ENOMEM;
    }
    fabric->pds[index] = (struct pd){.used = true, .context = INDEX_OF(command->context, contexts)};
    command->nic->pds++;

    struct ib_uverbs_alloc_pd_resp reply = {.pd_handle = index};
    struct abi_number_reply driver = {.number = (uint16_t)index};
    SPAN_WRITE(command->reply, reply);
    SPAN_WRITE(command->driver_reply, driver);
    return 0;
}

static void release_pd(struct nic *nic, struct pd *pd)
{
    pd->used = false;
    nic->pds--;
}

int pd_destroy(const struct command *command)
{
    struct ib_uverbs_dealloc_pd request;

    SPAN_READ(command->request, request);
    struct pd *pd = pd_find(command->context, request.pd_handle);
    if (!pd) {
        return EINVAL;
    }
    if (pd->users) {
        return EBUSY;
    }
    release_pd(command->nic, pd);
    return 0;
}

static int check_access(const struct profile *profile, uint32_t access)
{
    uint32_t supported = IBV_ACCESS_LOCAL_WRITE;

    supported |= profile->caps & ABI_CAP_READ ? IBV_ACCESS_REMOTE_READ : 0;
    supported |= profile->caps & ABI_CAP_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0;
    if ((access & IBV_ACCESS_REMOTE_WRITE) && !(access & IBV_ACCESS_LOCAL_WRITE)) {
        return EINVAL;
    }
    return access & ~supported ? EOPNOTSUPP : 0;
}

/* Faults the pages in, as pinning does. Calls the kernel directly: MPI hooks madvise(). */
static bool populate(uint64_t address, uint64_t length, bool writable)
{
    uint64_t first = address - address % (uint64_t)getpagesize();
    uint64_t span = address + length - first;
    int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

    if (syscall(SYS_madvise, first, 0L, advice) != 0) {
        /* Before Linux 5.14, settle for the range being mapped. */
        return msync((void *)(uintptr_t)first, span, MS_ASYNC) == 0;
    }
    return syscall(SYS_madvise, first, span, advice) == 0;
}

static int check_range(struct nic *nic, const struct ib_uverbs_reg_mr *request)
{
    if (request->length == 0 || request->length > NIC_MAX_MR_BYTES ||
        request->start + request->length < request->start ||
        (request->start ^ request->hca_va) % (uint64_t)getpagesize() != 0) {
        return EINVAL;
    }
    int error = memlock_check(request->start, request->length);
    if (error) {
        nic->counts.memlock_refusals++;
        return error;
    }
    if (!memlock_nic_allows(nic, request->start, request->length)) {
        return ENOMEM;
    }
    /* No source gives the errno. The driver turns the firmware's refusals into ENOMEM or EINVAL. */
    if ((request->access_flags & IBV_ACCESS_REMOTE_WRITE) &&
        !memlock_write_allows(nic, request->start, request->length)) {
        return (int)knob_or(fabric->knobs.write_errno, ENOMEM);
    }
    bool writable = request->access_flags & IBV_ACCESS_LOCAL_WRITE;
    return populate(request->start, request->length, writable) ? 0 : EFAULT;
}

/* Goes round the whole table before reusing an entry, so a stale key stays invalid for long. */
static struct mr *next_free_mr(void)
{
    for (uint32_t tried = 0; tried < FABRIC_MAX_MRS; tried++) {
        uint32_t index = fabric->mr_cursor++ % FABRIC_MAX_MRS;
        if (!fabric->mrs[index].used) {
            if (fabric->mr_end <= index) {
                fabric->mr_end = index + 1;
            }
            return &fabric->mrs[index];
        }
    }
    return NULL;
}

static uint32_t lkey_of(const struct mr *mr)
{
    return mr->generation * FABRIC_MAX_MRS + INDEX_OF(mr, mrs);
}

static int try_to_register(const struct command *command)
{
    struct ib_uverbs_reg_mr request;

    SPAN_READ(command->request, request);
    uint32_t access = request.access_flags & ~(uint32_t)IB_UVERBS_ACCESS_OPTIONAL_RANGE;
    struct pd *pd = pd_find(command->context, request.pd_handle);
    if (!pd) {
        return EINVAL;
    }
    int error = check_access(&command->nic->profile, access);
    if (!error) {
        error = check_range(command->nic, &request);
    }
    if (error) {
        return error;
    }
    struct mr *mr =
        quota_allows(command->nic, command->nic->mrs, quota_of_mrs()) ? next_free_mr() : NULL;
    if (!mr) {
        return ENOMEM;
    }
    *mr = (struct mr){
        .used = true,
        .generation = mr->generation % (KEY_GENERATIONS - 1) + 1, /* never 0: no key is 0 */
        .pd = request.pd_handle,
        .access = access,
        .address = request.start,
        .iova = request.hca_va,
        .length = request.length,
    };
    pd->users++;
    command->nic->mrs++;
    command->nic->counts.registrations++;
    command->nic->counts.registered_bytes += mr->length;
    memlock_charge(command->context, mr);
    pinning_watch(mr, &command->nic->counts);

    struct ib_uverbs_reg_mr_resp reply = {
        .mr_handle = INDEX_OF(mr, mrs),
        .lkey = lkey_of(mr),
        .rkey = lkey_of(mr) | RKEY_MARK,
    };
    SPAN_WRITE(command->reply, reply);
    return 0;
}

int mr_create(const struct command *command)
{
    int error = try_to_register(command);

    command->nic->counts.mr_refusals += error != 0;
    return error;
}

static bool owns_mr(const struct context *context, uint32_t handle)
{
    return handle < FABRIC_MAX_MRS && fabric->mrs[handle].used &&
           pd_find(context, fabric->mrs[handle].pd);
}

static void release_mr(const struct context *context, struct mr *mr)
{
    if (context->pid == context_own_pid()) {
        pinning_forget(mr);
    }
    memlock_refund(context, mr);
    mr->used = false;
    fabric->pds[mr->pd].users--;
    context_nic(context)->mrs--;
}

int mr_destroy(const struct command *command)
{
    struct ib_uverbs_dereg_mr request;

    SPAN_READ(command->request, request);
    if (!owns_mr(command->context, request.mr_handle)) {
        return EINVAL;
    }
    release_mr(command->context, &fabric->mrs[request.mr_handle]);
    return 0;
}

void memory_release_all(const struct context *context)
{
    struct nic *nic = context_nic(context);

    for (uint32_t i = 0; nic->mrs && i < fabric->mr_end; i++) {
        if (owns_mr(context, i)) {
            release_mr(context, &fabric->mrs[i]);
        }
    }
    for (uint32_t i = 0; i < FABRIC_MAX_PDS; i++) {
        if (pd_find(context, i)) {
            release_pd(nic, &fabric->pds[i]);
        }
    }
}

bool mr_resolve_local(uint32_t pd, struct wqe_buffer buffer, uint32_t access, struct region *out)
{
    const struct mr *mr = &fabric->mrs[buffer.key % FABRIC_MAX_MRS];
    uint64_t offset = buffer.address - mr->iova;

    if (!mr->used || lkey_of(mr) != buffer.key || mr->pd != pd || (access & ~mr->access) ||
        offset > mr->length || buffer.length > mr->length - offset) {
        return false;
    }
    *out = (struct region){
        .owner = &fabric->contexts[fabric->pds[pd].context],
        .address = mr->address + offset,
        .length = buffer.length,
    };
    return pinning_check(mr, *out);
}

bool mr_resolve_remote(uint32_t pd, struct wqe_buffer buffer, uint32_t access, struct region *out)
{
    buffer.key ^= RKEY_MARK;
    return mr_resolve_local(pd, buffer, access, out);
}
