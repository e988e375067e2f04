/* SPDX-License-Identifier: BSD-3-Clause */
/* Sends and receives between the fixture's nodes, with data that can be checked. */
#ifndef UNIT_OPERATION_H
#define UNIT_OPERATION_H

#include "test/unit/fixture.h"

typedef struct message {
    size_t size;
    int32_t tag;
    uint32_t context;
    uint32_t flags; /* EFAC_SEND_* */
    efac_memory memory;
    size_t element; /* if not 0, a packer moves the data, in elements of this size */
} message;

/* For example post_send(a, b, MESSAGE(.size = 8, .tag = 3)). */
#define MESSAGE(...) ((message){__VA_ARGS__})

typedef struct operation {
    efac_request request;
    bool done;
    bool is_send;
    message shape;
    int32_t rank;
    uint32_t serial; /* of a send's pattern */
    size_t packed;
    uint8_t *bytes;
} operation;

/* As the MTL does it: efac_try_send if the message allows, then efac_send. */
operation *post_send(const node *from, const node *to, message shape);
/* `from` is NULL for any rank. */
operation *post_receive(const node *at, const node *from, message shape);
/* For a test that makes the call itself. */
operation *prepare_send(const node *from, message shape);
operation *prepare_receive(const node *from, message shape);

/*
 * Runs until both are done. The receive must then hold that send's envelope and data, truncated if
 * it is shorter, and nothing beyond.
 */
void expect_delivery(const operation *send, const operation *receive);
/* One message to a posted receive, checked. */
void transfer(const node *from, const node *to, message shape);
/* Opens two nodes that have shaken hands, with all counts at zero. */
void open_pair(node **a, node **b);
void shake_hands(const node *a, const node *b);

size_t operation_pack(void *packer, void *to, size_t size);
size_t operation_unpack(void *packer, const void *from, size_t size, bool last);

#endif
