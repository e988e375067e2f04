/* An SRD queue pair aimed at one peer. Any failure ends the job. */
#ifndef TOOLS_PROBE_CHANNEL_H
#define TOOLS_PROBE_CHANNEL_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    CHANNEL_BURST = 128,     /* the most requests in flight */
    CHANNEL_SMALL_BYTES = 8, /* sent inline */
    CHANNEL_MAX_PACKET_BYTES = 32 * 1024,
    CHANNEL_READ_BYTES = 256 * 1024,
};

struct channel_address {
    union ibv_gid gid;
    uint32_t qpn;
    uint32_t rkey;
    uint64_t readable; /* 0 without RDMA read */
};

/* Requests in flight share these, since only a message's first word has a meaning. */
struct channel_memory {
    uint32_t outgoing[CHANNEL_MAX_PACKET_BYTES / sizeof(uint32_t)];
    uint32_t incoming[CHANNEL_MAX_PACKET_BYTES / sizeof(uint32_t)];
    uint8_t readable[CHANNEL_READ_BYTES];
};

struct channel {
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    struct ibv_ah *ah;
    struct channel_memory *memory;
    struct channel_address own, peer;
    uint32_t packet_bytes; /* of the largest send */
    uint32_t in_flight;    /* sends and reads */
    uint32_t arrived;      /* messages that nobody has awaited yet */
};

void channel_open(struct channel *channel, struct ibv_context *context);
void channel_connect(struct channel *channel, const struct channel_address *peer);
void channel_close(struct channel *channel);

/* Each posts `count` requests at once. Every message begins with `word`. */
void channel_send(struct channel *channel, uint32_t count, uint32_t bytes, uint32_t word);
void channel_read(struct channel *channel, uint32_t count);

/* Waits for one message. Returns the first word of the latest to arrive. */
uint32_t channel_receive(struct channel *channel);

/* Waits until every send and read is complete. */
void channel_flush(struct channel *channel);

#endif
