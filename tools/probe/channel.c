#include "tools/probe/channel.h"

#include <errno.h>
#include <infiniband/efadv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tools/probe/probe.h"

enum {
    DEPTH = 2 * CHANNEL_BURST, /* of each queue */
    QKEY = 0x77697265,
    POLL_BATCH = 16,
    ID_OUTGOING = 0,
    ID_RECEIVE = 1,
};

/* For the verbs that return an errno. */
static void require_zero(int error, const char *what)
{
    errno = error;
    require(error == 0, what);
}

static void post_receive(const struct channel *channel)
{
    struct ibv_sge buffer = {(uintptr_t)channel->memory->incoming, channel->packet_bytes,
                             channel->mr->lkey};
    struct ibv_recv_wr request = {.wr_id = ID_RECEIVE, .sg_list = &buffer, .num_sge = 1};
    struct ibv_recv_wr *refused;
    require_zero(ibv_post_recv(channel->qp, &request, &refused), "post a receive");
}

static void create_qp(struct channel *channel, bool reads)
{
    struct efadv_qp_init_attr efa = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
    struct ibv_qp_init_attr_ex attributes = {
        .send_cq = channel->cq,
        .recv_cq = channel->cq,
        .cap = {DEPTH, DEPTH, 1, 1, CHANNEL_SMALL_BYTES},
        .qp_type = IBV_QPT_DRIVER,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = channel->pd,
        .send_ops_flags = IBV_QP_EX_WITH_SEND | (reads ? IBV_QP_EX_WITH_RDMA_READ : 0),
    };
    channel->qp = efadv_create_qp_ex(channel->pd->context, &attributes, &efa, sizeof(efa));
    require(channel->qp != NULL, "create a queue pair");
}

static void move_qp(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
    struct ibv_qp_attr attributes = {.qp_state = state, .qkey = QKEY, .port_num = 1};
    require_zero(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask), "start a queue pair");
}

static void register_memory(struct channel *channel, bool reads)
{
    channel->memory = calloc(1, sizeof(*channel->memory));
    require(channel->memory != NULL, "allocate buffers");
    channel->mr = ibv_reg_mr(channel->pd, channel->memory, sizeof(*channel->memory),
                             IBV_ACCESS_LOCAL_WRITE | (reads ? IBV_ACCESS_REMOTE_READ : 0));
    require(channel->mr != NULL, "register buffers");
    channel->own.rkey = channel->mr->rkey;
    channel->own.readable = reads ? (uintptr_t)channel->memory->readable : 0;
}

void channel_open(struct channel *channel, struct ibv_context *context)
{
    struct efadv_device_attr efa;
    struct ibv_port_attr port;
    require_zero(efadv_query_device(context, &efa, sizeof(efa)), "query the device");
    require_zero(ibv_query_port(context, 1, &port), "query the port");
    bool reads = efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ;

    *channel = (struct channel){.packet_bytes = MIN(port.max_msg_sz, CHANNEL_MAX_PACKET_BYTES)};
    require(ibv_query_gid(context, 1, 0, &channel->own.gid) == 0, "query the address");
    channel->pd = ibv_alloc_pd(context);
    require(channel->pd != NULL, "allocate a protection domain");
    channel->cq = ibv_create_cq(context, 2 * DEPTH, NULL, NULL, 0);
    require(channel->cq != NULL, "create a completion queue");
    register_memory(channel, reads);
    create_qp(channel, reads);
    move_qp(channel->qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    move_qp(channel->qp, IBV_QPS_RTR, 0);
    move_qp(channel->qp, IBV_QPS_RTS, IBV_QP_SQ_PSN);
    channel->own.qpn = channel->qp->qp_num;
    for (int i = 0; i < DEPTH; i++) {
        post_receive(channel);
    }
}

void channel_connect(struct channel *channel, const struct channel_address *peer)
{
    struct ibv_ah_attr attributes = {.grh.dgid = peer->gid, .is_global = 1, .port_num = 1};
    channel->peer = *peer;
    channel->ah = ibv_create_ah(channel->pd, &attributes);
    require(channel->ah != NULL, "create an address handle");
}

void channel_close(struct channel *channel)
{
    ibv_destroy_qp(channel->qp);
    ibv_destroy_ah(channel->ah);
    ibv_dereg_mr(channel->mr);
    ibv_destroy_cq(channel->cq);
    ibv_dealloc_pd(channel->pd);
    free(channel->memory);
}

static struct ibv_qp_ex *begin_batch(const struct channel *channel)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(channel->qp);
    ibv_wr_start(qp);
    qp->wr_id = ID_OUTGOING;
    qp->wr_flags = IBV_SEND_SIGNALED;
    return qp;
}

static void end_batch(struct channel *channel, uint32_t count)
{
    require_zero(ibv_wr_complete(ibv_qp_to_qp_ex(channel->qp)), "post work requests");
    channel->in_flight += count;
}

void channel_send(struct channel *channel, uint32_t count, uint32_t bytes, uint32_t word)
{
    uint32_t *message = channel->memory->outgoing;
    struct ibv_qp_ex *qp = begin_batch(channel);
    message[0] = word;
    for (uint32_t i = 0; i < count; i++) {
        ibv_wr_send(qp);
        if (bytes <= CHANNEL_SMALL_BYTES) {
            ibv_wr_set_inline_data(qp, message, bytes);
        } else {
            ibv_wr_set_sge(qp, channel->mr->lkey, (uintptr_t)message, bytes);
        }
        ibv_wr_set_ud_addr(qp, channel->ah, channel->peer.qpn, QKEY);
    }
    end_batch(channel, count);
}

void channel_read(struct channel *channel, uint32_t count)
{
    struct ibv_qp_ex *qp = begin_batch(channel);
    for (uint32_t i = 0; i < count; i++) {
        ibv_wr_rdma_read(qp, channel->peer.rkey, channel->peer.readable);
        ibv_wr_set_sge(qp, channel->mr->lkey, channel->own.readable, CHANNEL_READ_BYTES);
        ibv_wr_set_ud_addr(qp, channel->ah, channel->peer.qpn, QKEY);
    }
    end_batch(channel, count);
}

static void take_completion(struct channel *channel, const struct ibv_wc *completion)
{
    if (completion->status != IBV_WC_SUCCESS) {
        char what[64];
        snprintf(what, sizeof(what), "complete a work request (device status %u)",
                 completion->vendor_err);
        require_zero(EIO, what);
    }
    if (completion->wr_id == ID_RECEIVE) {
        channel->arrived++;
        post_receive(channel);
    } else {
        channel->in_flight--;
    }
}

static void poll_completions(struct channel *channel)
{
    struct ibv_wc completions[POLL_BATCH];
    int count = ibv_poll_cq(channel->cq, POLL_BATCH, completions);
    require_zero(count < 0 ? EIO : 0, "poll a completion queue");
    for (int i = 0; i < count; i++) {
        take_completion(channel, &completions[i]);
    }
}

uint32_t channel_receive(struct channel *channel)
{
    while (channel->arrived == 0) {
        poll_completions(channel);
    }
    channel->arrived--;
    return channel->memory->incoming[0];
}

void channel_flush(struct channel *channel)
{
    while (channel->in_flight > 0) {
        poll_completions(channel);
    }
}
