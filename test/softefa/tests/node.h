/* SPDX-License-Identifier: BSD-3-Clause */
/* A verbs client for the device's tests: one context with a PD, a CQ, a QP and a buffer. */
#ifndef SOFTEFA_TESTS_NODE_H
#define SOFTEFA_TESTS_NODE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <infiniband/efadv.h>

#include "config.h"
#include "test/softefa/device/descriptors.h"
#include "test/softefa/softefa.h"

enum {
    NODE_BYTES = 256 * 1024,
    NODE_DEPTH = 64,
    NODE_QKEY = 0x1234,
    NODE_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
    NODE_RNR_RETRY = 3,
};

/* Zeros give a QP that is ready to send, with NODE_RNR_RETRY and room in its CQ. */
struct node_options {
    uint32_t cq_depth;
    uint32_t nic; /* the N of efa_N */
    bool retry_forever;
    bool unsolicited;
    bool no_rdma;
    bool wide; /* 128-byte requests, with inline writes */
};

struct node {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_cq_ex *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    uint8_t *memory;
    union ibv_gid gid;
    struct node_options options;
    /* Where its requests go. */
    struct ibv_ah *ah;
    uint32_t peer_qpn, peer_qkey;
};

struct completion {
    uint64_t id;
    uint32_t status; /* the device's, from vendor_err */
    enum ibv_wc_opcode opcode;
    uint32_t bytes, source_qpn, ah;
    bool has_immediate, has_gid, unsolicited;
    uint32_t immediate;
    union ibv_gid gid;
};

/* Around each test: manual stepping, no disorder and zero counts; then closes every node. */
int node_setup(void **state);
int node_teardown(void **state);
#define NODE_TEST(test) cmocka_unit_test_setup_teardown(test, node_setup, node_teardown)

struct node *node_open_with(const char *host, struct node_options options);
struct node *node_open(const char *host);

/* An SRD QP in the RESET state, or NULL with errno. */
struct ibv_qp *node_create_qp(const struct node *node);
void node_replace_qp(struct node *node);

struct ibv_ah *node_create_ah(const struct node *node, union ibv_gid gid);
void node_aim(struct node *from, const struct node *to);
void node_connect(struct node *a, struct node *b);
uint32_t node_ah_number(const struct node *node);

struct ibv_sge node_sge(const struct node *node, size_t offset, uint32_t bytes);
void node_fill(struct node *node, uint8_t salt);

void post_receive(const struct node *node, uint64_t id, struct ibv_sge sge);
void post_send(const struct node *node, uint64_t id, struct ibv_sge sge);
void post_read(const struct node *node, struct ibv_sge local, uint32_t rkey, const void *remote);

/* `immediate` may be NULL. */
void post_write(const struct node *node, struct ibv_sge local, uint32_t rkey, const void *remote,
                const uint32_t *immediate);

/* For requests that the three above cannot express. */
struct ibv_qp_ex *post_begin(const struct node *node, uint64_t id);
void post_end(const struct node *node);

/* The newest entry of the send ring, to be altered before the engine steps. */
struct wqe *node_last_wqe(const struct node *node);

bool node_poll(const struct node *node, struct completion *completion);

/* Drains the engine; the node must then have a completion, with that status. */
struct completion expect(const struct node *node, enum status status);
void expect_nothing(const struct node *node);

/* Runs the scenario in a child process, which the device must abort with that message. */
void expect_abort(void (*scenario)(void), const char *message);

#endif
