/* SPDX-License-Identifier: BSD-3-Clause */
#include "ah.h"

#include <errno.h>
#include <rdma/ib_user_verbs.h>

#include "abi.h"
#include "context.h"
#include "host.h"
#include "memory.h"
#include "quota.h"

const struct ah *ah_find(const struct nic *nic, uint32_t pd, uint16_t number)
{
    if (number >= nic->ah_end || !nic->ahs[number].handles || nic->ahs[number].pd != pd) {
        return NULL;
    }
    return &nic->ahs[number];
}

uint16_t ah_number_for(const struct nic *nic, uint32_t pd, const struct nic *remote)
{
    for (uint32_t number = 0; number < nic->ah_end; number++) {
        const struct ah *ah = &nic->ahs[number];
        if (ah->handles && ah->pd == pd && ah->remote_nic == INDEX_OF(remote, nics)) {
            return (uint16_t)number;
        }
    }
    return AH_UNKNOWN;
}

static uint32_t numbers_in_use(const struct nic *nic)
{
    uint32_t count = 0;

    for (uint32_t number = 0; number < nic->ah_end; number++) {
        count += nic->ahs[number].handles != 0;
    }
    return count;
}

static uint16_t claim_number(struct nic *nic, uint32_t pd, const struct nic *remote)
{
    if (!quota_allows(nic, numbers_in_use(nic), quota_of_ahs())) {
        return AH_UNKNOWN;
    }
    for (uint32_t number = 0; number < NIC_MAX_AHS; number++) {
        struct ah *ah = &nic->ahs[number];
        if (!ah->handles) {
            ah->pd = pd;
            ah->answered = false;
            ah->remote_nic = INDEX_OF(remote, nics);
            if (nic->ah_end <= number) {
                nic->ah_end = number + 1;
            }
            return (uint16_t)number;
        }
    }
    return AH_UNKNOWN;
}

int ah_create(const struct command *command)
{
    struct ib_uverbs_create_ah request;

    SPAN_READ(command->request, request);
    struct pd *pd = pd_find(command->context, request.pd_handle);
    const struct nic *remote = nic_with_gid(request.attr.grh.dgid);
    if (!pd || !remote || request.attr.port_num != 1 || !request.attr.is_global) {
        return EINVAL;
    }
    uint16_t number = ah_number_for(command->nic, request.pd_handle, remote);
    if (number == AH_UNKNOWN) {
        number = claim_number(command->nic, request.pd_handle, remote);
    }
    if (number == AH_UNKNOWN) {
        return ENOMEM;
    }
    command->nic->ahs[number].handles++;
    pd->users++;

    struct ib_uverbs_create_ah_resp reply = {.ah_handle = number};
    struct abi_number_reply driver = {.number = number};
    SPAN_WRITE(command->reply, reply);
    SPAN_WRITE(command->driver_reply, driver);
    return 0;
}

static bool owns_ah(const struct context *context, uint32_t number)
{
    const struct nic *nic = context_nic(context);

    return number < nic->ah_end && nic->ahs[number].handles &&
           pd_find(context, nic->ahs[number].pd);
}

/* The new epoch flushes the requests in flight, those made through a duplicate too. */
static void release_handle(struct ah *ah)
{
    ah->handles--;
    ah->epoch++;
    fabric->pds[ah->pd].users--;
}

int ah_destroy(const struct command *command)
{
    struct ib_uverbs_destroy_ah request;

    SPAN_READ(command->request, request);
    if (!owns_ah(command->context, request.ah_handle)) {
        return EINVAL;
    }
    release_handle(&command->nic->ahs[request.ah_handle]);
    return 0;
}

void ah_release_all(const struct context *context)
{
    struct nic *nic = context_nic(context);

    for (uint32_t number = 0; number < nic->ah_end; number++) {
        while (owns_ah(context, number)) {
            release_handle(&nic->ahs[number]);
        }
    }
}
