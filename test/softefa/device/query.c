/* SPDX-License-Identifier: BSD-3-Clause */
#include "query.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <sys/eventfd.h>

#include "abi.h"
#include "quota.h"

enum {
    PORT_LINK_UP = 5,
    PORT_WIDTH_4X = 2,
    PORT_SPEED_EDR = 32,
    SMALLEST_PAGE_BYTES = 4096,
};

int query_context(const struct command *command)
{
    /* EFA raises no asynchronous events, so nothing ever signals this. */
    int events = eventfd(0, EFD_CLOEXEC);
    if (events < 0) {
        return errno;
    }
    const struct profile *profile = &command->nic->profile;
    struct ib_uverbs_get_context_resp reply = {.async_fd = (uint32_t)events, .num_comp_vectors = 1};
    struct abi_context_reply driver = {
        .commands_with_udata = ABI_UDATA_QUERY_DEVICE | ABI_UDATA_CREATE_AH,
        .sub_cqs = profile->sub_cqs,
        .inline_bytes = WQE_INLINE_BYTES,
        .max_sq_bytes = NIC_MAX_SQ_BYTES,
        .max_tx_batch = (uint16_t)command->context->doorbell_batch,
        .min_sq_depth = NIC_MIN_SQ_DEPTH,
        .wide_inline_bytes = profile->wide_wqes ? WIDE_WQE_INLINE_BYTES : 0,
    };

    SPAN_WRITE(command->reply, reply);
    SPAN_WRITE(command->driver_reply, driver);
    return 0;
}

static struct ib_uverbs_query_device_resp device_attributes(const struct profile *profile)
{
    return (struct ib_uverbs_query_device_resp){
        .max_mr_size = NIC_MAX_MR_BYTES,
        .page_size_cap = ~(uint32_t)(SMALLEST_PAGE_BYTES - 1),
        .vendor_id = ABI_PCI_VENDOR,
        .vendor_part_id = profile->part_id,
        .hw_ver = profile->part_id,
        .max_qp = quota_of_qps(),
        .max_qp_wr = NIC_MAX_SQ_DEPTH,
        .max_sge = WQE_SEND_SGES,
        .max_sge_rd = profile->caps & ABI_CAP_READ ? 1 : 0,
        .max_cq = NIC_MAX_CQS,
        .max_cqe = NIC_MAX_CQ_DEPTH,
        .max_mr = quota_of_mrs(),
        .max_pd = NIC_MAX_PDS,
        .max_ah = quota_of_ahs(),
        .max_pkeys = 1,
        .phys_port_cnt = 1,
    };
}

/* Serves the plain command too, whose reply is the start of the extended one. */
int query_device(const struct command *command)
{
    const struct profile *profile = &command->nic->profile;
    struct ib_uverbs_ex_query_device_resp reply = {
        .base = device_attributes(profile),
        .response_length = offsetof(struct ib_uverbs_ex_query_device_resp, odp_caps),
    };
    struct abi_device_reply driver = {
        .max_sq_depth = NIC_MAX_SQ_DEPTH,
        .max_rq_depth = NIC_MAX_RQ_DEPTH,
        .max_sq_sges = WQE_SEND_SGES,
        .max_rq_sges = NIC_MAX_RQ_SGES,
        .max_rdma_bytes = profile->caps & ABI_CAP_READ ? NIC_MAX_RDMA_BYTES : 0,
        .caps = profile->caps,
    };

    SPAN_WRITE(command->reply, reply);
    SPAN_WRITE(command->driver_reply, driver);
    return 0;
}

int query_port(const struct command *command)
{
    struct ib_uverbs_query_port request;
    struct ib_uverbs_query_port_resp reply = {
        .max_msg_sz = NIC_MAX_SEND_BYTES,
        .gid_tbl_len = 1,
        .pkey_tbl_len = 1,
        .state = IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = IBV_MTU_4096,
        .max_vl_num = 1,
        .active_width = PORT_WIDTH_4X,
        .active_speed = PORT_SPEED_EDR,
        .phys_state = PORT_LINK_UP,
        .link_layer = IBV_LINK_LAYER_UNSPECIFIED,
    };

    SPAN_READ(command->request, request);
    if (request.port_num != 1) {
        return EINVAL;
    }
    SPAN_WRITE(command->reply, reply);
    return 0;
}
