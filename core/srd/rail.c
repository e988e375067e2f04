/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "core/srd/rail.h"

#include "core/srd/receive.h"

#include <errno.h>

/*
 * With 8,928-byte packets these take 3.3 MiB a rail. A rank that expects remote peers starts with
 * enough receives for incast instead, and so with 18.6 MiB.
 */
#define SEND_BUFFERS_FIRST 128
#define SEND_BUFFERS_MAX 512
#define RECEIVE_BUFFERS_FIRST 256

/* By default the device retries for ever, so one sleeping peer could hold up the send queue. */
#define DEVICE_RNR_RETRIES 3
/* The CQ's depth as a multiple of both queues', when unsolicited writes also add entries. */
#define UNSOLICITED_CQ_FACTOR 4
/* A CQ is rounded up to a power of two. The doorbell may lag by this many of the spare entries. */
#define CQ_DOORBELL_LAG_MAX 256

static uint64_t send_operations(uint16_t capabilities)
{
    const uint64_t writes = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    uint64_t operations = IBV_QP_EX_WITH_SEND_WITH_IMM;
    operations |= capabilities & EFAC_SRD_READ ? IBV_QP_EX_WITH_RDMA_READ : 0;
    operations |= capabilities & EFAC_SRD_WRITE ? writes : 0;
    return operations;
}

static int create_qp(efac_srd_rail *rail, uint32_t rq_depth, efac_error *error)
{
    const efac_srd_device *device = &rail->device;
    struct ibv_cq *cq = ibv_cq_ex_to_cq(rail->cq.verbs);
    struct ibv_qp_init_attr_ex attributes = {.qp_type = IBV_QPT_DRIVER,
                                             .send_cq = cq,
                                             .recv_cq = cq,
                                             .cap = {.max_send_wr = rail->sq_depth,
                                                     .max_recv_wr = rq_depth,
                                                     .max_send_sge = 1,
                                                     .max_recv_sge = 1,
                                                     .max_inline_data = rail->inline_size},
                                             .sq_sig_all = 1,
                                             .comp_mask = IBV_QP_INIT_ATTR_PD |
                                                          IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                             .pd = device->pd,
                                             .send_ops_flags = send_operations(rail->capabilities)};
    struct efadv_qp_init_attr efa = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
#ifdef HAVE_EFADV_WC_IS_UNSOLICITED
    efa.flags =
        rail->capabilities & EFAC_SRD_UNSOLICITED ? EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV : 0;
#endif
    struct ibv_qp *qp = efadv_create_qp_ex(device->context, &attributes, &efa, sizeof efa);
    if (!qp) {
        return efac_error_set(error, -FI_ENOSPC,
                              "cannot create a queue pair on %s: %s. The device has %u for all "
                              "processes together, and each rank needs one. Fix: run fewer ranks "
                              "per device, or end other jobs that use it.",
                              device->name, strerror(errno), device->max_qps);
    }
    rail->qp = ibv_qp_to_qp_ex(qp);
    rail->qp->wr_flags = IBV_SEND_SIGNALED;
    return 0;
}

static int start_qp(efac_srd_rail *rail, uint32_t qkey, efac_error *error)
{
    const struct {
        enum ibv_qp_state state;
        int fields;
    } steps[] = {
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
        {IBV_QPS_RTR, 0},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN | (rail->device.sets_rnr_retry ? IBV_QP_RNR_RETRY : 0)},
    };
    for (size_t i = 0; i < EFAC_COUNT_OF(steps); i++) {
        struct ibv_qp_attr attributes = {.qp_state = steps[i].state,
                                         .port_num = 1,
                                         .qkey = qkey,
                                         .rnr_retry = DEVICE_RNR_RETRIES};
        int status = ibv_modify_qp(&rail->qp->qp_base, &attributes, IBV_QP_STATE | steps[i].fields);
        if (status) {
            return efac_error_set(error, -FI_EIO,
                                  "cannot start the queue pair on %s: %s. Fix: look in dmesg for "
                                  "what the efa driver reports.",
                                  rail->device.name, strerror(status));
        }
    }
    return 0;
}

/* Refuses a first-generation NIC, which splits a CQ into rings that the query does not show. */
static bool map_rings(efac_srd_rail *rail, uint32_t cq_depth)
{
/* rdma-core 59 has the queries, but hides a CQ doorbell that the device may need. */
#ifdef HAVE_STRUCT_EFADV_CQ_ATTR_DOORBELL
    struct efadv_wq_attr sq = {0};
    struct efadv_wq_attr rq = {0};
    struct efadv_cq_attr cq = {0};
    if (!EFAC_HAS_DEVICE_BARRIERS || rail->capabilities & EFAC_SRD_FIRST_GENERATION ||
        efadv_query_qp_wqs(&rail->qp->qp_base, &sq, &rq, sizeof sq) != 0 ||
        efadv_query_cq(ibv_cq_ex_to_cq(rail->cq.verbs), &cq, sizeof cq) != 0 ||
        (sq.entry_size != EFAC_DEVICE_BLOCK && sq.entry_size != 2 * EFAC_DEVICE_BLOCK)) {
        return false;
    }
    rail->sq_ring = (efac_send_ring){{sq.buffer, sq.doorbell, sq.entry_size, sq.num_entries, 0},
                                     .batch_max = sq.max_batch ? sq.max_batch : sq.num_entries - 1};
    rail->rq_ring = (efac_ring){rq.buffer, rq.doorbell, rq.entry_size, rq.num_entries, 0};
    rail->cq_ring = (efac_completion_ring){
        {cq.buffer, cq.doorbell, cq.entry_size, cq.num_entries, 0},
        .lag_max = (uint32_t)efac_min(cq.num_entries - cq_depth, CQ_DOORBELL_LAG_MAX)};
    return true;
#else
    (void)rail;
    (void)cq_depth;
    return false;
#endif
}

/* Wide work requests halve the send queue's greatest depth, so use them only if ours still fits. */
static uint32_t choose_inline_size(const efac_srd_rail *rail, bool may_be_wide)
{
    const efac_srd_device *device = &rail->device;
#ifdef HAVE_EFADV_GET_MAX_SQ_DEPTH
    struct efadv_device_attr efa = {0};
    struct efadv_sq_depth_attr wide = {.max_send_sge = 1, .max_inline_data = EFAC_WIDE_WQE_INLINE};
    if (may_be_wide && efadv_query_device(device->context, &efa, sizeof efa) == 0 &&
        efa.inline_buf_size_ex >= EFAC_WIDE_WQE_INLINE &&
        efadv_get_max_sq_depth(device->context, &wide, sizeof wide) >= (int)rail->sq_depth) {
        return EFAC_WIDE_WQE_INLINE;
    }
#else
    (void)may_be_wide;
#endif
    return (uint32_t)efac_min(device->inline_size, EFAC_WQE_INLINE);
}

static void create_tx_slots(efac_srd_rail *rail)
{
    rail->tx_slots = efac_alloc_zeroed(rail->sq_depth * sizeof rail->tx_slots[0]);
    for (uint32_t i = rail->sq_depth; i-- > 0;) {
        rail->tx_slots[i].id = (uint16_t)i;
        rail->tx_slots[i].next = rail->free_tx;
        rail->free_tx = &rail->tx_slots[i];
    }
    rail->free_tx_count = rail->sq_depth;
    rail->control_reserve = (uint32_t)efac_divide_up(rail->sq_depth, 16);
}

/* The rails divide one queue's worth of receives, less the further rails' send buffers. */
static uint32_t receives_for_incast(uint32_t rq_depth, unsigned busy_rails)
{
    if (busy_rails == 0) {
        return 0;
    }
    uint32_t sends = (busy_rails - 1) * SEND_BUFFERS_FIRST;
    return rq_depth > sends ? (rq_depth - sends) / busy_rails : 0;
}

static int create_pools_of(efac_srd_rail *rail, uint32_t sends, uint32_t receives,
                           uint32_t rq_depth, efac_error *error)
{
    uint32_t send_limit = (uint32_t)efac_min(SEND_BUFFERS_MAX, rail->sq_depth);
    int status =
        efac_srd_buffers_init(&rail->send_buffers, &rail->device, sends, send_limit, error);
    status = status ? status
                    : efac_srd_buffers_init(&rail->receive_buffers, &rail->device, receives,
                                            rq_depth, error);
    if (status) {
        efac_srd_buffers_destroy(&rail->send_buffers);
    }
    return status;
}

/* When locked memory is short, both pools shrink together rather than the first taking it all. */
static int create_pools(efac_srd_rail *rail, uint32_t rq_depth, unsigned busy_rails,
                        efac_error *error)
{
    uint32_t ample = receives_for_incast(rq_depth, busy_rails);
    if (ample > RECEIVE_BUFFERS_FIRST &&
        create_pools_of(rail, SEND_BUFFERS_FIRST, ample, rq_depth, error) == 0) {
        return 0;
    }
    for (uint32_t divisor = 1;; divisor *= 2) {
        int status = create_pools_of(rail, SEND_BUFFERS_FIRST / divisor,
                                     RECEIVE_BUFFERS_FIRST / divisor, rq_depth, error);
        if (status == 0 || RECEIVE_BUFFERS_FIRST / divisor <= EFAC_SRD_BUFFERS_MIN) {
            return status;
        }
    }
}

static int create_queues(efac_srd_rail *rail, const efac_srd_config *config, efac_error *error)
{
    const efac_srd_device *device = &rail->device;
    size_t limit = efac_min(config->queue_limit, device->max_cq_depth / 2);
    size_t rq_limit =
        efac_min(config->deep_receive_queue ? 2 * limit : limit, device->max_cq_depth / 2);
    uint32_t rq_depth = (uint32_t)efac_min(rq_limit, device->max_rq_depth);
    rail->sq_depth = (uint32_t)efac_min(limit, device->max_sq_depth);
    rail->inline_size = choose_inline_size(rail, config->wide_wqes);
    create_tx_slots(rail);

    uint32_t cq_depth = rail->sq_depth + rq_depth;
    if (rail->capabilities & EFAC_SRD_UNSOLICITED) {
        rail->unsolicited_room =
            (uint32_t)efac_min(UNSOLICITED_CQ_FACTOR * cq_depth, device->max_cq_depth) - cq_depth;
    }
    int status = efac_srd_cq_open(&rail->cq, device, cq_depth + rail->unsolicited_room,
                                  rail->capabilities, rail->counters, error);
    status = status ? status : create_qp(rail, rq_depth, error);
    status = status ? status : start_qp(rail, config->qkey, error);
    rail->direct =
        status == 0 && config->direct && map_rings(rail, cq_depth + rail->unsolicited_room);
    return status ? status : create_pools(rail, rq_depth, config->busy_rails, error);
}

static int choose_capabilities(efac_srd_rail *rail, const efac_srd_config *config,
                               efac_error *error)
{
    uint16_t offered = rail->device.capabilities & ~config->withheld;
    efac_srd_terms terms;
    if (efac_srd_negotiate(config->hints, offered & EFAC_SRD_UNSOLICITED, &terms) != 0) {
        return efac_error_set(error, -FI_ENODATA,
                              "btl_efa_rx_cq_data is off, but %s, or the rdma-core that ompi-efa "
                              "was built with, has no unsolicited write receive. Fix: set "
                              "btl_efa_rx_cq_data to auto or on.",
                              rail->device.name);
    }
    rail->capabilities = offered & ~(EFAC_SRD_WRITE | EFAC_SRD_UNSOLICITED);
    if (terms.rma && offered & EFAC_SRD_WRITE) {
        rail->capabilities |= EFAC_SRD_WRITE;
        rail->capabilities |= (terms.unsolicited ? EFAC_SRD_UNSOLICITED : 0) |
                              (terms.mode & FI_RX_CQ_DATA ? EFAC_SRD_WRITEDATA_CONSUMES : 0);
    }
    return 0;
}

int efac_srd_rail_open(efac_srd_rail *rail, const efac_srd_config *config, efac_counters *counters,
                       efac_error *error)
{
    *rail = (efac_srd_rail){.counters = counters};
    int status = efac_srd_device_open(&rail->device, config->context, error);
    if (status) {
        return status;
    }
    efac_srd_remotes_init(&rail->remotes, &rail->device);
    efac_mr_cache_init(&rail->registrations, &rail->device, config->notice, counters);
    status = choose_capabilities(rail, config, error);
    status = status ? status : create_queues(rail, config, error);
    if (status) {
        efac_srd_rail_close(rail);
        return status;
    }
    efac_srd_post_receives(rail);
    return 0;
}

void efac_srd_rail_stop(efac_srd_rail *rail)
{
    if (rail->qp) {
        ibv_destroy_qp(&rail->qp->qp_base);
        rail->qp = NULL;
    }
}

efac_srd_tx *efac_srd_next_in_flight(efac_srd_rail *rail, efac_srd_tx *tx)
{
    for (efac_srd_tx *spare = tx ? NULL : rail->free_tx; spare; spare = spare->next) {
        spare->owner = NULL;
    }
    for (tx = tx ? tx + 1 : rail->tx_slots; tx < rail->tx_slots + rail->sq_depth; tx++) {
        if (tx->owner) {
            return tx;
        }
    }
    return NULL;
}

/* Destroys the QP first: a buffer must not be deregistered while it is posted as a receive. */
void efac_srd_rail_close(efac_srd_rail *rail)
{
    efac_srd_rail_stop(rail);
    efac_srd_cq_close(&rail->cq);
    efac_srd_buffers_destroy(&rail->receive_buffers);
    efac_srd_buffers_destroy(&rail->send_buffers);
    efac_mr_cache_clear(&rail->registrations);
    efac_srd_remotes_clear(&rail->remotes);
    free(rail->tx_slots);
    efac_srd_device_close(&rail->device);
}
