/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Letters between the `efa-why` threads of a job: by Unix socket within a node, and as datagrams
 * between nodes. Any letter may be lost. Only that thread calls these, unless a comment says so.
 */
#ifndef OPAL_COMMON_EFA_WHY_MAIL_H
#define OPAL_COMMON_EFA_WHY_MAIL_H

#include "core/efacore.h"

typedef enum why_letter_type {
    WHY_QUESTION,
    WHY_OWN_QUESTION, /* which the job asks itself, to look for a deadlock */
    WHY_ANSWER,       /* with a why_snapshot */
    WHY_REPORTED,     /* of a deadlock; `serial` is 1 if it holds this rank for good */
    WHY_TOTALS,       /* for rank 0's summary */
    /* These never leave the rank. */
    WHY_RECEIPT, /* `serial` is the negated status of a datagram to `rank` */
    WHY_COMMAND, /* `serial` is the request of the ompi-efa command, on `connection` */
    WHY_LETTER_TYPES
} why_letter_type;

typedef struct why_header {
    uint32_t type; /* why_letter_type */
    uint32_t rank; /* the sender's */
    uint32_t serial;
    uint32_t rail; /* an answer takes the same as its question */
} why_header;

typedef struct why_letter {
    efac_list link;
    int connection;
    size_t size;
    why_header header;
    _Alignas(uint64_t) uint8_t body[];
} why_letter;

/* Called before the thread starts, and after it has ended. Returns false if it cannot listen. */
bool why_mail_open(bool has_remote_peers);
void why_mail_close(void);
/* For any thread: ends the present or the next why_mail_wait. */
void why_mail_wake(void);
/* The core's callback. */
void why_mail_take_datagram(uint64_t name, const void *bytes, size_t size);

/* Returns false if there is no way to that rank. */
bool why_mail_send(uint32_t rank, why_header header, const void *body, size_t size);
/* Is the rank on this node? */
bool why_mail_is_local(uint32_t rank);
/* Makes letters from other nodes come without delay for that long. */
void why_mail_expect(uint64_t for_us);
/* Takes in letters. Returns at `until_us`, or earlier if anything has happened. */
void why_mail_wait(uint64_t until_us);
/* Returns the oldest letter of that type, which the caller frees, or NULL. */
why_letter *why_mail_take(why_letter_type type);
bool why_mail_has(why_letter_type type);
void why_mail_discard(why_letter_type type);
/* Has every datagram been delivered, or failed? */
bool why_mail_is_sent(void);

#endif
