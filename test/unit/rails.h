/* SPDX-License-Identifier: BSD-3-Clause */
/* Two nodes with several rails, and faults between them. Each host needs three NICs. */
#ifndef UNIT_RAILS_H
#define UNIT_RAILS_H

#include "test/unit/one_sided.h"

#include "core/rdm/path/retransmit.h"

#define SMALL 8
#define BULK (5 * EFAC_KIB) /* one packet, which takes the paths in turn */
#define CHUNKED (20 * EFAC_KIB)
#define LARGE (64 * EFAC_KIB) /* a rendezvous, and split over the paths */
#define MIXED_SEEDS 24

#define ON_RAILS(test) VIA(test, "p5en")

extern node *a;
extern node *b;
extern unsigned warnings;

node *open_with_rails(unsigned rails);
void connect_with_rails(unsigned of_a, unsigned of_b);
void start_afresh(void **state);
bool is_quiet(const node *from, const node *to);
void await_quiet(void);
int take_error(const node *at);
void expect_nothing_more(void);

uint32_t nic_of(const node *owner, unsigned rail);
/* It strikes when that NIC is next used, from either end. */
void arm(enum softefa_fault_kind kind, const node *victim, unsigned rail);
/* Makes what `from` sends on a path vanish, reported delivered. A second call mends that. */
void toggle_black_hole(const node *from, const node *to, unsigned path);
uint64_t vanished(const node *sender);
void fail_path(const node *from, const node *to, unsigned path);

/* Messages from a to b with one tag, so that any change of order shows. */
typedef struct burst {
    size_t count;
    operation **sends;
    operation **receives;
} burst;

burst post_burst(size_t count, size_t size);
void expect_burst(burst posted);

/* The bytes of the bodies that a retransmit queue keeps. */
size_t rtx_bytes(const efac_rtx_queue *rtx);

#endif
