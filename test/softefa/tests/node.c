/* SPDX-License-Identifier: BSD-3-Clause */
#include "node.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/softefa/device/qp.h"

enum {
    MAX_NODES = 4
};

static struct node nodes[MAX_NODES];
static size_t node_count;

int node_setup(void **state)
{
    (void)state;
    softefa()->set_profile("p5en");
    softefa()->set_knobs((struct softefa_knobs){.manual = true});
    softefa()->reset_counts();
    return 0;
}

static void close_node(struct node *node)
{
    assert_int_equal(ibv_destroy_qp(node->qp), 0);
    assert_int_equal(node->ah ? ibv_destroy_ah(node->ah) : 0, 0);
    assert_int_equal(node->mr ? ibv_dereg_mr(node->mr) : 0, 0);
    assert_int_equal(ibv_destroy_cq(ibv_cq_ex_to_cq(node->cq)), 0);
    assert_int_equal(ibv_dealloc_pd(node->pd), 0);
    assert_int_equal(ibv_close_device(node->context), 0);
    free(node->memory);
}

int node_teardown(void **state)
{
    (void)state;
    while (node_count) {
        close_node(&nodes[--node_count]);
    }
    return softefa()->drain() ? 0 : -1;
}

static struct ibv_device *device_named(struct ibv_device **devices, uint32_t nic)
{
    char name[16];

    snprintf(name, sizeof(name), "efa_%u", nic);
    while (*devices && strcmp(ibv_get_device_name(*devices), name) != 0) {
        devices++;
    }
    assert_non_null(*devices);
    return *devices;
}

static struct ibv_context *open_context(const char *host, uint32_t nic)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);

    assert_non_null(devices);
    softefa()->set_host(host);
    struct ibv_context *context = devices ? ibv_open_device(device_named(devices, nic)) : NULL;
    assert_non_null(context);
    ibv_free_device_list(devices);
    return context;
}

static struct ibv_cq_ex *create_cq(const struct node *node)
{
    struct efadv_cq_init_attr efa = {.wc_flags = EFADV_WC_EX_WITH_SGID};
    struct ibv_cq_init_attr_ex attributes = {
        .cqe = node->options.cq_depth ? node->options.cq_depth : 2 * NODE_DEPTH,
        .wc_flags = IBV_WC_STANDARD_FLAGS,
    };

#ifdef HAVE_EFADV_WC_IS_UNSOLICITED
    efa.wc_flags |= node->options.unsolicited ? EFADV_WC_EX_WITH_IS_UNSOLICITED : 0;
#endif
    return efadv_create_cq(node->context, &attributes, &efa, sizeof(efa));
}

struct ibv_qp *node_create_qp(const struct node *node)
{
    struct efadv_qp_init_attr efa = {.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
    uint64_t rdma = IBV_QP_EX_WITH_RDMA_READ;

#ifdef HAVE_EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE
    rdma |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
#endif
#ifdef HAVE_EFADV_WC_IS_UNSOLICITED
    efa.flags = node->options.unsolicited ? EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV : 0;
#endif
#ifdef HAVE_EFADV_GET_MAX_SQ_DEPTH
    efa.flags |= node->options.wide ? EFADV_QP_FLAGS_INLINE_WRITE : 0;
#endif
    uint32_t inline_bytes = node->options.wide ? WIDE_WQE_INLINE_BYTES : WQE_INLINE_BYTES;
    struct ibv_qp_init_attr_ex attributes = {
        .send_cq = ibv_cq_ex_to_cq(node->cq),
        .recv_cq = ibv_cq_ex_to_cq(node->cq),
        .cap = {NODE_DEPTH, NODE_DEPTH, WQE_SEND_SGES, 2, inline_bytes},
        .qp_type = IBV_QPT_DRIVER,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = node->pd,
        .send_ops_flags =
            IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM | (node->options.no_rdma ? 0 : rdma),
    };
    return efadv_create_qp_ex(node->context, &attributes, &efa, sizeof(efa));
}

static void start_qp(struct node *node)
{
    struct ibv_qp_attr to = {.qkey = NODE_QKEY, .port_num = 1, .rnr_retry = NODE_RNR_RETRY};
    int addressing = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
    int retry = node->options.retry_forever ? 0 : IBV_QP_RNR_RETRY;

    node->qp = node_create_qp(node);
    assert_non_null(node->qp);
    to.qp_state = IBV_QPS_INIT;
    assert_int_equal(ibv_modify_qp(node->qp, &to, IBV_QP_STATE | addressing), 0);
    to.qp_state = IBV_QPS_RTR;
    assert_int_equal(ibv_modify_qp(node->qp, &to, IBV_QP_STATE), 0);
    to.qp_state = IBV_QPS_RTS;
    assert_int_equal(ibv_modify_qp(node->qp, &to, IBV_QP_STATE | IBV_QP_SQ_PSN | retry), 0);
}

void node_replace_qp(struct node *node)
{
    assert_int_equal(ibv_destroy_qp(node->qp), 0);
    start_qp(node);
}

struct node *node_open_with(const char *host, struct node_options options)
{
    assert_in_range(node_count, 0, MAX_NODES - 1);
    struct node *node = &nodes[node_count++];
    unsigned int access = options.no_rdma ? IBV_ACCESS_LOCAL_WRITE : NODE_ACCESS;

    *node = (struct node){.context = open_context(host, options.nic), .options = options};
    assert_int_equal(ibv_query_gid(node->context, 1, 0, &node->gid), 0);
    node->pd = ibv_alloc_pd(node->context);
    node->cq = create_cq(node);
    node->memory = calloc(1, NODE_BYTES);
    assert_true(node->pd && node->cq && node->memory);
    node->mr = ibv_reg_mr(node->pd, node->memory, NODE_BYTES, access);
    assert_non_null(node->mr);
    start_qp(node);
    return node;
}

struct node *node_open(const char *host)
{
    return node_open_with(host, (struct node_options){0});
}

struct ibv_ah *node_create_ah(const struct node *node, union ibv_gid gid)
{
    struct ibv_ah_attr attributes = {.grh.dgid = gid, .is_global = 1, .port_num = 1};

    return ibv_create_ah(node->pd, &attributes);
}

void node_aim(struct node *from, const struct node *to)
{
    from->ah = node_create_ah(from, to->gid);
    assert_non_null(from->ah);
    from->peer_qpn = to->qp->qp_num;
    from->peer_qkey = NODE_QKEY;
}

void node_connect(struct node *a, struct node *b)
{
    node_aim(a, b);
    node_aim(b, a);
}

uint32_t node_ah_number(const struct node *node)
{
    struct efadv_ah_attr attributes;

    assert_int_equal(efadv_query_ah(node->ah, &attributes, sizeof(attributes)), 0);
    return attributes.ahn;
}

struct ibv_sge node_sge(const struct node *node, size_t offset, uint32_t bytes)
{
    return (struct ibv_sge){(uintptr_t)node->memory + offset, bytes, node->mr->lkey};
}

/* Never zero, and with a period that divides no page or packet. */
void node_fill(struct node *node, uint8_t salt)
{
    for (size_t i = 0; i < NODE_BYTES; i++) {
        node->memory[i] = (uint8_t)((i + salt) % 251 + 1);
    }
}

void post_receive(const struct node *node, uint64_t id, struct ibv_sge sge)
{
    struct ibv_recv_wr request = {.wr_id = id, .sg_list = &sge, .num_sge = 1};
    struct ibv_recv_wr *refused;

    assert_int_equal(ibv_post_recv(node->qp, &request, &refused), 0);
}

struct ibv_qp_ex *post_begin(const struct node *node, uint64_t id)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(node->qp);

    ibv_wr_start(qp);
    qp->wr_id = id;
    qp->wr_flags = IBV_SEND_SIGNALED;
    return qp;
}

void post_end(const struct node *node)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(node->qp);

    ibv_wr_set_ud_addr(qp, node->ah, node->peer_qpn, node->peer_qkey);
    assert_int_equal(ibv_wr_complete(qp), 0);
}

void post_send(const struct node *node, uint64_t id, struct ibv_sge sge)
{
    struct ibv_qp_ex *qp = post_begin(node, id);

    ibv_wr_send(qp);
    ibv_wr_set_sge_list(qp, 1, &sge);
    post_end(node);
}

void post_read(const struct node *node, struct ibv_sge local, uint32_t rkey, const void *remote)
{
    struct ibv_qp_ex *qp = post_begin(node, 0);

    ibv_wr_rdma_read(qp, rkey, (uintptr_t)remote);
    ibv_wr_set_sge_list(qp, 1, &local);
    post_end(node);
}

struct wqe *node_last_wqe(const struct node *node)
{
    const struct qp *qp = &fabric->qps[node->qp->handle];

    return qp_wqe(qp, qp_memory(qp)->sq_doorbell - 1);
}

void post_write(const struct node *node, struct ibv_sge local, uint32_t rkey, const void *remote,
                const uint32_t *immediate)
{
#ifdef HAVE_EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE
    struct ibv_qp_ex *qp = post_begin(node, 0);

    if (immediate) {
        ibv_wr_rdma_write_imm(qp, rkey, (uintptr_t)remote, htobe32(*immediate));
    } else {
        ibv_wr_rdma_write(qp, rkey, (uintptr_t)remote);
    }
    ibv_wr_set_sge_list(qp, 1, &local);
    post_end(node);
#else
    /* This rdma-core cannot post a write, whose entry differs from a read's in two fields. */
    post_read(node, local, rkey, remote);
    node_last_wqe(node)->kind = WQE_META | OP_WRITE | (immediate ? WQE_HAS_IMMEDIATE : 0);
    node_last_wqe(node)->immediate = immediate ? *immediate : 0;
#endif
}

bool node_poll(const struct node *node, struct completion *completion)
{
    struct ibv_cq_ex *cq = node->cq;
    struct efadv_cq *efa = efadv_cq_from_ibv_cq_ex(cq);
    struct ibv_poll_cq_attr attributes = {0};

    int error = ibv_start_poll(cq, &attributes);
    if (error) {
        assert_int_equal(error, ENOENT);
        return false;
    }
    *completion = (struct completion){
        .id = cq->wr_id,
        .status = ibv_wc_read_vendor_err(cq),
        .opcode = ibv_wc_read_opcode(cq),
        .bytes = ibv_wc_read_byte_len(cq),
        .source_qpn = ibv_wc_read_src_qp(cq),
        .ah = ibv_wc_read_slid(cq),
        .has_immediate = ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM,
        .immediate = be32toh(ibv_wc_read_imm_data(cq)),
    };
    completion->has_gid = efadv_wc_read_sgid(efa, &completion->gid) == 0;
#ifdef HAVE_EFADV_WC_IS_UNSOLICITED
    completion->unsolicited = node->options.unsolicited && efadv_wc_is_unsolicited(efa);
#endif
    ibv_end_poll(cq);
    return true;
}

struct completion expect(const struct node *node, enum status status)
{
    struct completion completion = {0};

    assert_true(softefa()->drain());
    assert_true(node_poll(node, &completion));
    assert_int_equal(completion.status, status);
    return completion;
}

void expect_nothing(const struct node *node)
{
    struct completion completion;

    softefa()->drain();
    assert_false(node_poll(node, &completion));
}

static void run_doomed(void (*scenario)(void), FILE *log)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* or a failure would go on to the next test here */
    dup2(fileno(log), STDERR_FILENO);
    scenario();
    _exit(EXIT_SUCCESS);
}

void expect_abort(void (*scenario)(void), const char *message)
{
    char text[1024] = "";
    int status;
    FILE *log = tmpfile();

    assert_non_null(log);
    pid_t child = fork();
    if (child == 0) {
        run_doomed(scenario, log);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(pread(fileno(log), text, sizeof(text) - 1, 0) >= 0);
    fclose(log);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGABRT || !strstr(text, message)) {
        fail_msg("expected an abort saying '%s'; got status %#x and '%s'", message, status, text);
    }
}
