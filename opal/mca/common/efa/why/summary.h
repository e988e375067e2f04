/* SPDX-License-Identifier: BSD-3-Clause */
/* The summary in words with which rank 0 ends a job under mtl_efa_stats. */
#ifndef OPAL_COMMON_EFA_WHY_SUMMARY_H
#define OPAL_COMMON_EFA_WHY_SUMMARY_H

#include "opal/mca/common/efa/why/snapshot.h"

#include <stdio.h>

typedef struct why_nic_totals {
    char device[WHY_NAME_SIZE];
    uint64_t bytes;
    uint64_t retransmissions; /* of the whole NIC, while this rank ran */
    bool is_lost;
} why_nic_totals;

/* What each rank sends to rank 0. */
typedef struct why_totals {
    char host[WHY_NAME_SIZE];
    efac_counters counters;
    uint64_t inbox_bytes;
    why_nic_totals nics[EFAC_RAILS_MAX]; /* those in use have a name */
} why_totals;

/* totals.c: notes the driver's counters, of which the summary gives the growth. */
void why_begin_summary(void);
/* Sends this rank's totals. On rank 0, waits briefly for the others', and returns the text. */
char *why_gather_summary(void);

/* summary.c: `ranks` has NULL for each rank that sent nothing. */
void why_print_summary(FILE *out, const why_totals *const *ranks, uint32_t size);

#endif
