/* SPDX-License-Identifier: BSD-3-Clause */
/* The wire format of docs/internals/protocol.md. Little-endian, like every host that has EFA. */
#ifndef EFAC_RDM_BASE_WIRE_H
#define EFAC_RDM_BASE_WIRE_H

#include "core/av/address.h"
#include "core/util/compiler.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire format is little-endian");

/* A packet's immediate is the receiver's handle for the sender, or one of these. */
#define EFAC_IMMEDIATE_LONG UINT32_C(0) /* a connection header comes first */
#define EFAC_IMMEDIATE_HEADERLESS (UINT32_C(1) << 31)

/* The rest of a headerless packet's immediate: the stream's slot and generation, and the chunk. */
#define EFAC_STREAM_CHUNK_BITS 20
#define EFAC_STREAM_GENERATION_BITS 4
#define EFAC_STREAM_SLOTS 128

typedef enum efac_packet_type {
    EFAC_PACKET_HEADERLESS = 0, /* not on the wire: the type of a packet that is all payload */

    /* Sequenced: acted on in the order sent, exactly once. */
    EFAC_PACKET_EAGER = 1,           /* a whole message */
    EFAC_PACKET_BATCH = 2,           /* several whole messages */
    EFAC_PACKET_EAGER_FIRST = 3,     /* starts an eager message that is long or synchronous */
    EFAC_PACKET_RTS = 4,             /* request to send: an envelope whose data waits */
    EFAC_PACKET_DATA = 5,            /* more of a message, after EAGER_FIRST, RTS or CTS */
    EFAC_PACKET_HANDSHAKE = 6,       /* empty: carries a connection header, or uses up a number */
    EFAC_PACKET_THROTTLE = 7,        /* tells a sender to hold its messages, or to resume */
    EFAC_PACKET_PUT = 8,             /* part of a put, or the CQ data of a writedata */
    EFAC_PACKET_GET = 9,             /* asks for GET_DATA */
    EFAC_PACKET_ATOMIC = 10,         /* asks for an atomic operation */
    EFAC_PACKET_GET_DATA = 11,       /* part of the answer to a GET */
    EFAC_PACKET_RMA_DONE = 12,       /* answers a PUT or an ATOMIC, or refuses any operation */
    EFAC_PACKET_CREDIT_REQUEST = 13, /* asks for credits for unsolicited writedata */
    EFAC_PACKET_CREDIT = 14,         /* grants them */
    /* The receiver has fetched an RTS's data. Sequenced, so that no later reply overtakes it. */
    EFAC_PACKET_FIN = 15,
    EFAC_PACKET_ACTIVE = 16,      /* active messages, for the owner's handler */
    EFAC_PACKET_LOAN = 17,        /* lets a sender send heads, or recalls that */
    EFAC_PACKET_LOAN_RETURN = 18, /* answers a recall */

    /* Acted on as they arrive; a second copy changes nothing. Over several rails, sequenced. */
    EFAC_PACKET_SYNC_ACK = 32,    /* a synchronous eager message has been matched */
    EFAC_PACKET_CTS = 34,         /* clear to send: grants packets for an RTS's data */
    EFAC_PACKET_ASSIST = 35,      /* invites the sender to help with a CMA copy */
    EFAC_PACKET_RESET = 36,       /* asks to end an idle connection */
    EFAC_PACKET_RESET_REPLY = 37, /* agrees or refuses */

    /* Link control: never sequenced, and never kept for sending again. */
    EFAC_PACKET_ACK = 48,       /* acknowledges packets; with `wants_answer`, a keepalive */
    EFAC_PACKET_PATH_DOWN = 49, /* tells the peer to take nothing more from these paths */
    EFAC_PACKET_SACK = 50,      /* answers PATH_DOWN with the packets that did arrive */
    EFAC_PACKET_GIVEN_UP = 51,  /* answers a peer that we take for lost */

    EFAC_PACKET_DATAGRAM = 64, /* for the owner, outside any connection; see ep/datagrams.c */

    EFAC_PACKET_INVALID = 255, /* not on the wire: the type of a packet too short to have one */
} efac_packet_type;

static inline bool efac_is_sequenced(efac_packet_type type)
{
    return type != EFAC_PACKET_HEADERLESS && type < EFAC_PACKET_SYNC_ACK;
}

static inline bool efac_is_link_control(efac_packet_type type)
{
    return type >= EFAC_PACKET_ACK && type <= EFAC_PACKET_GIVEN_UP;
}

typedef struct efac_header {
    uint32_t kind;     /* the type, and above it 24 bits: a context, or an offset's top */
    uint32_t sequence; /* of an EAGER_FIRST or an RTS, also the message's id */
    union {
        struct {
            int32_t rank;
            int32_t tag;
        } envelope;
        struct {
            uint32_t id;
            uint32_t offset;
        } message;
        struct {
            uint32_t sent;
            uint32_t received;
        } reset;
        struct {
            uint32_t received;
            uint32_t wants_answer;
        } ack;
        struct {
            uint32_t paths;  /* a bit for each path, here and below */
            uint32_t revoke; /* paths on which a write may still land */
        } path_down;
        struct {
            uint32_t paths;      /* all that the peer has declared down */
            uint32_t dead_rails; /* whose NICs have failed at the answering end */
        } sack;

        uint32_t credits;
        uint32_t yes; /* THROTTLE, LOAN and RESET_REPLY */
    };
} efac_header;

_Static_assert(sizeof(efac_header) == 16, "a 16-byte message must fit 32 inline bytes");

#define EFAC_TYPE_BITS 8

EFAC_INLINE uint32_t efac_kind(efac_packet_type type, uint32_t upper)
{
    return upper << EFAC_TYPE_BITS | type;
}

EFAC_INLINE efac_packet_type efac_header_type(const efac_header *header)
{
    return (efac_packet_type)(uint8_t)header->kind;
}

EFAC_INLINE uint32_t efac_header_upper(const efac_header *header)
{
    return header->kind >> EFAC_TYPE_BITS;
}

static inline uint64_t efac_data_offset(const efac_header *header)
{
    return (uint64_t)efac_header_upper(header) << 32 | header->message.offset;
}

static inline efac_header efac_data_header(efac_packet_type type, uint32_t id, uint64_t offset)
{
    return (efac_header){.kind = efac_kind(type, (uint32_t)(offset >> 32)),
                         .message = {id, (uint32_t)offset}};
}

/*
 * The connection header. It precedes the header until the sender knows the receiver's handle for
 * it. The addresses of any further rails follow it.
 */
typedef struct efac_conn_header {
    efac_address address;
    uint32_t handle; /* the sender's handle for the receiver */
    uint32_t reserved;
} efac_conn_header;

/* A BATCH is several of these, each followed by its payload. */
typedef struct efac_batch_entry {
    uint32_t context_and_size;
    int32_t rank;
    int32_t tag;
} efac_batch_entry;

#define EFAC_BATCH_SIZE_BITS 12

/* The body of an EAGER_FIRST; payload follows. */
typedef struct efac_eager_first {
    uint32_t size;
    uint32_t wants_ack;
} efac_eager_first;

/* What a wire of 100 Gb/s carries in a round trip between two EFA instances. */
#define EFAC_HEAD_SIZE_MAX (320 * EFAC_KIB)

typedef struct efac_rts {
    uint64_t size;
    uint64_t address; /* 0 if the receiver must ask for the data with a CTS */
    uint32_t head;    /* bytes that follow in DATA packets, unasked */
    efac_device_keys keys;
    uint32_t wants_read; /* even into a new buffer: the sender could be slow to answer a CTS */
    uint32_t reserved;
} efac_rts;

typedef struct efac_cts {
    uint64_t size;
    uint32_t stream;  /* the immediate of headerless chunk 0, or 0 for DATA packets */
    uint32_t granted; /* packets, counted from the end of the head */
} efac_cts;

#define EFAC_GRANT_ALL UINT32_MAX

typedef struct efac_assist {
    uint64_t size;
    uint64_t address;
    uint32_t job;
    uint32_t serial;
} efac_assist;

/* Starts a PUT, a GET or an ATOMIC: the memory that the whole operation touches. */
typedef struct efac_rma_range {
    uint64_t address;
    uint64_t size;
    uint32_t region;
    uint32_t operation; /* efac_rma_operation */
} efac_rma_range;

/* Payload follows. Without any, and with `offset` at the end, the data came by RDMA or CMA. */
typedef struct efac_put {
    efac_rma_range range;
    uint64_t offset;
    uint32_t data;
    uint32_t wants_reply;
} efac_put;

typedef struct efac_atomic {
    efac_rma_range range;
    uint64_t operand;
    uint64_t compare;
} efac_atomic;

typedef struct efac_rma_done {
    uint64_t old_value;
    uint32_t refused;
    uint32_t reserved;
} efac_rma_done;

#define EFAC_SACK_PACKETS 2048

/* The packets that a receiver has. SRD reorders, so there can be holes. */
typedef struct efac_sack {
    uint32_t received;                    /* all before this one ... */
    uint8_t ahead[EFAC_SACK_PACKETS / 8]; /* ... and `received` + N for each bit N */
} efac_sack;

static inline void efac_sack_add(efac_sack *sack, uint32_t sequence)
{
    uint32_t bit = sequence - sack->received;
    if (bit < EFAC_SACK_PACKETS) {
        sack->ahead[bit / 8] |= 1U << bit % 8;
    }
}

static inline bool efac_sack_has(const efac_sack *sack, uint32_t sequence)
{
    uint32_t bit = sequence - sack->received;
    return (int32_t)bit < 0 || (bit < EFAC_SACK_PACKETS && sack->ahead[bit / 8] & 1U << bit % 8);
}

/* A packet in memory, going either way. */
typedef struct efac_packet {
    const uint8_t *bytes;
    uint32_t size;
    uint32_t immediate;
    bool headerless;
} efac_packet;

EFAC_INLINE efac_packet efac_packet_of(const uint8_t *bytes, uint32_t size, uint32_t immediate)
{
    return (efac_packet){bytes, size, immediate, (immediate & EFAC_IMMEDIATE_HEADERLESS) != 0};
}

static inline size_t efac_conn_header_size(uint32_t more_rails)
{
    return sizeof(efac_conn_header) + more_rails * sizeof(efac_rail_address);
}

/* The offset may lie beyond the end of a malformed packet. */
static inline size_t efac_packet_header_offset(const efac_packet *packet)
{
    if (packet->immediate != EFAC_IMMEDIATE_LONG) {
        return 0;
    }
    uint32_t more_rails = 0;
    if (packet->size >= sizeof(efac_conn_header)) {
        memcpy(&more_rails, packet->bytes + offsetof(efac_address, more_rails), sizeof more_rails);
    }
    return efac_conn_header_size(more_rails);
}

/* The one way to ask what a packet is, so that payload is never read as a header. */
static inline efac_packet_type efac_packet_type_of(const efac_packet *packet)
{
    if (packet->headerless) {
        return EFAC_PACKET_HEADERLESS;
    }
    size_t offset = efac_packet_header_offset(packet);
    if (packet->size < offset + sizeof(efac_header) ||
        packet->bytes[offset] == EFAC_PACKET_HEADERLESS) {
        return EFAC_PACKET_INVALID;
    }
    return (efac_packet_type)packet->bytes[offset];
}

/* Room on a link for one packet. It must be committed before anything else is sent. */
typedef struct efac_outgoing {
    uint8_t *bytes; /* where the caller writes */
    void *slot;     /* the link's own: a send slot, a ring record or a retransmit entry */
    size_t size;
    unsigned rail;
} efac_outgoing;

/* What follows a header. */
typedef struct efac_body {
    const uint8_t *bytes;
    size_t size;
} efac_body;

/* Takes a fixed-size part off the front of a body. Returns false if it is not all there. */
static inline bool efac_body_take(efac_body *body, void *part, size_t size)
{
    if (body->size < size) {
        return false;
    }
    __builtin_memcpy(part, body->bytes, size);
    body->bytes += size;
    body->size -= size;
    return true;
}

/* Copies out the header, which the packet must have, and returns the body. */
static inline efac_body efac_packet_split(const efac_packet *packet, efac_header *header)
{
    size_t offset = efac_packet_header_offset(packet);
    memcpy(header, packet->bytes + offset, sizeof *header);
    return (efac_body){packet->bytes + offset + sizeof *header,
                       packet->size - offset - sizeof *header};
}

#endif
