/* SPDX-License-Identifier: BSD-3-Clause */
#include "cq.h"

#include <errno.h>
#include <rdma/ib_user_verbs.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "abi.h"
#include "context.h"
#include "overflow.h"

struct cq *cq_find(const struct context *context, uint32_t handle)
{
    if (handle >= FABRIC_MAX_CQS) {
        return NULL;
    }
    struct cq *cq = &fabric->cqs[handle];
    return cq->used && cq->context == INDEX_OF(context, contexts) ? cq : NULL;
}

static struct cq *free_cq(const struct nic *nic)
{
    for (uint32_t i = 0; nic->cqs < NIC_MAX_CQS && i < FABRIC_MAX_CQS; i++) {
        if (!fabric->cqs[i].used) {
            return &fabric->cqs[i];
        }
    }
    return NULL;
}

static void reply_created(const struct command *command, const struct cq *cq)
{
    struct ib_uverbs_ex_create_cq_resp reply = {
        .base = {.cq_handle = INDEX_OF(cq, cqs), .cqe = cq->depth},
        .response_length = sizeof(reply),
    };
    struct abi_cq_reply driver = {
        .comp_mask = ABI_CQ_REPLY_HAS_DOORBELL,
        .ring_key = fabric_offset(cq_memory(cq)->ring),
        .ring_bytes =
            roundup((size_t)cq->rings * cq->depth * cq->entry_bytes, (size_t)getpagesize()),
        .number = (uint16_t)INDEX_OF(cq, cqs),
        .doorbell_key = fabric_offset(&cq_memory(cq)->doorbell),
    };

    SPAN_WRITE(command->reply, reply);
    SPAN_WRITE(command->driver_reply, driver);
}

/* Old rdma-core asks for entries without the union unless it wants source GIDs. */
static bool is_entry_size_allowed(const struct abi_cq_request *driver)
{
    return driver->entry_bytes == sizeof(struct cqe) ||
           (driver->entry_bytes == offsetof(struct cqe, source_gid) &&
            !(driver->flags & ABI_CQ_WITH_SGID));
}

static int create(const struct command *command, uint64_t user_handle, uint32_t depth,
                  uint32_t vector)
{
    struct abi_cq_request driver;

    SPAN_READ(command->driver_request, driver);
    if (depth == 0 || depth > NIC_MAX_CQ_DEPTH || !powerof2(depth) || vector != 0 ||
        driver.comp_mask || driver.sub_cqs != command->nic->profile.sub_cqs ||
        !is_entry_size_allowed(&driver)) {
        return EINVAL;
    }
    if (driver.flags & ~ABI_CQ_WITH_SGID) {
        return EOPNOTSUPP;
    }
    struct cq *cq = free_cq(command->nic);
    if (!cq ||
        !fabric_prepare_ring(cq_memory(cq)->ring, sizeof(struct cqe) * depth * driver.sub_cqs)) {
        return ENOMEM;
    }
    cq_memory(cq)->doorbell = 0;
    *cq = (struct cq){
        .used = true,
        .with_sgid = driver.flags & ABI_CQ_WITH_SGID,
        .context = INDEX_OF(command->context, contexts),
        .rings = driver.sub_cqs,
        .depth = depth,
        .entry_bytes = driver.entry_bytes,
        .user_handle = user_handle,
    };
    command->nic->cqs++;
    reply_created(command, cq);
    return 0;
}

int cq_create(const struct command *command)
{
    struct ib_uverbs_create_cq request;

    SPAN_READ(command->request, request);
    return create(command, request.user_handle, request.cqe, request.comp_vector);
}

int cq_create_extended(const struct command *command)
{
    struct ib_uverbs_ex_create_cq request;

    SPAN_READ(command->request, request);
    if (request.flags) {
        return EOPNOTSUPP;
    }
    return create(command, request.user_handle, request.cqe, request.comp_vector);
}

/* The kernel grants a channel on any device; no profile lets a CQ be bound to one. */
int cq_create_channel(const struct command *command)
{
    int fd = eventfd(0, EFD_CLOEXEC);
    if (fd < 0) {
        return errno;
    }
    struct ib_uverbs_create_comp_channel_resp reply = {.fd = (uint32_t)fd};
    SPAN_WRITE(command->reply, reply);
    return 0;
}

static void release(struct nic *nic, struct cq *cq)
{
    cq->used = false;
    nic->cqs--;
}

int cq_destroy(const struct command *command)
{
    struct ib_uverbs_destroy_cq request;
    struct ib_uverbs_destroy_cq_resp no_events = {0};

    SPAN_READ(command->request, request);
    struct cq *cq = cq_find(command->context, request.cq_handle);
    if (!cq) {
        return EINVAL;
    }
    if (cq->users) {
        return EBUSY;
    }
    release(command->nic, cq);
    SPAN_WRITE(command->reply, no_events);
    return 0;
}

void cq_release_all(const struct context *context)
{
    for (uint32_t i = 0; i < FABRIC_MAX_CQS; i++) {
        if (cq_find(context, i)) {
            release(context_nic(context), &fabric->cqs[i]);
        }
    }
}

void cq_push(struct cq *cq, struct cqe cqe)
{
    uint64_t ring = cq_ring_for(cq, cqe.flags & CQE_SEND_QUEUE);
    uint64_t position = cq->ring_produced[ring];
    uint64_t index = ring * cq->depth + position % cq->depth;
    uint8_t *slot = (uint8_t *)cq_memory(cq)->ring + index * cq->entry_bytes;
    uint8_t *slot_flags = slot + offsetof(struct cqe, flags);

    cq->unsolicited += cqe.flags & CQE_UNSOLICITED ? 1 : 0;
    if (overflow_is_next(cq)) {
        context_abort(&fabric->contexts[cq->context],
                      "CQ overflow: all %u entries are unread, and hardware would lose this "
                      "completion. Size the CQ for its SQs, RQs and unsolicited writes.",
                      cq->depth);
        return;
    }
    cq->unsolicited -= *slot_flags & CQE_UNSOLICITED ? 1 : 0;

    /* The phase bit publishes the entry, so the flags are stored last. */
    uint8_t flags = cqe.flags | (position / cq->depth % 2 ? 0 : CQE_PHASE);
    cqe.flags = *slot_flags;
    memcpy(slot, &cqe, cq->entry_bytes);
    __atomic_store_n(slot_flags, flags, __ATOMIC_RELEASE);
    cq->ring_produced[ring]++;
    cq->produced++;
}
