/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A fuzzer's input: one fuzz_setting, then steps. Any bytes are valid, since each field is taken
 * modulo its range. Two real endpoints exchange traffic, and forged packets are mixed into it.
 */
#ifndef FUZZ_SCRIPT_H
#define FUZZ_SCRIPT_H

#include <stdint.h>

enum fuzz_path {
    FUZZ_SHM,
    FUZZ_SHM_NO_CMA,
    FUZZ_DEVICE,
    FUZZ_DEVICE_NO_RDMA,
    FUZZ_SELF,
    FUZZ_RAILS, /* the device, with three rails at side 0 and two at side 1 */
    FUZZ_PATHS
};

enum fuzz_option {
    FUZZ_NO_HANDSHAKE = 1 << 0,
    FUZZ_SMALL_BUDGET = 1 << 1,
    FUZZ_NO_IMPLICIT_PEERS = 1 << 2,
    FUZZ_DISORDER = 1 << 3,
};

typedef struct fuzz_setting {
    uint8_t path;
    uint8_t options;
} fuzz_setting;

#define FUZZ_RENDEZVOUS_SIZE 40000
/* An operation's size is its step's, times this with FUZZ_SCALED. */
#define FUZZ_SCALE 8
/* Each endpoint registers one region, whose number is 0. */
#define FUZZ_REGION_SIZE 30000

enum fuzz_action {
    FUZZ_PACKET,
    FUZZ_SEND,
    FUZZ_RECEIVE,
    FUZZ_PROGRESS,      /* of one endpoint, after running the device */
    FUZZ_EXCHANGE,      /* a few turns of both */
    FUZZ_PERIODIC_WORK, /* enough progress calls of one endpoint for its periodic work */
    FUZZ_RMA,           /* operation `choice`, at offset `value` of the other's region */
    FUZZ_FAULT,         /* the device's fault `choice`, at the NIC of rail `value` */
    FUZZ_ACTIONS
};

enum fuzz_operation_flag {
    FUZZ_PACKED = 1 << 0,
    FUZZ_SYNC = 1 << 1,
    FUZZ_MAY_HOLD = 1 << 2,
    FUZZ_SCALED = 1 << 3,
    FUZZ_WILDCARD = 1 << 4,
};

/* What a packet's immediate is. */
enum fuzz_route {
    FUZZ_FROM_PEER,   /* the other endpoint's handle */
    FUZZ_CONN_HEADER, /* 0; the packet's first bytes are XORed with the other's own */
    FUZZ_IN_STREAM,   /* an open stream's, plus `value` */
    FUZZ_RAW,         /* `value` */
    FUZZ_ROUTES
};

/* Live values that no mutation would guess. Each is added to what the packet has in its place. */
enum fuzz_packet_flag {
    FUZZ_NEXT_SEQUENCE = 1 << 0,
    FUZZ_RX_ID = 1 << 1,
    FUZZ_TX_ID = 1 << 2,
    FUZZ_ADDRESS = 1 << 3, /* a buffer's, at `address_at` in the body */
    FUZZ_RMA_ID = 1 << 4,
    FUZZ_REGION = 1 << 5,       /* the region's address, at the start of the body */
    FUZZ_ACKNOWLEDGED = 1 << 6, /* what the peer has acknowledged, where an ACK has that */
    FUZZ_SACK_BASE = 1 << 7,    /* the same, where a SACK has it */
};

typedef struct __attribute__((packed)) fuzz_step {
    uint8_t action;
    uint8_t side; /* the endpoint that acts, or that a packet arrives at */
    uint8_t flags;
    uint8_t route;
    uint8_t choice; /* an operation's tag, or which live value a packet takes */
    uint8_t address_at;
    uint8_t given; /* how many of a packet's bytes follow the step; the rest are 0 */
    uint16_t size;
    uint32_t value; /* also the rail on which a packet arrives */
} fuzz_step;

#endif
