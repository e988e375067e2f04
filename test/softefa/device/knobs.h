/* SPDX-License-Identifier: BSD-3-Clause */
/* The numeric knobs and their ranges, for both softefa-run and set_knobs(). */
#ifndef SOFTEFA_KNOBS_H
#define SOFTEFA_KNOBS_H

#include "fabric.h"

/* X(field, flag, argument, least, most, help). In a knob, 0 always stands for the default. */
#define NUMERIC_KNOBS(X)                                                                        \
    X(rnr_percent, "rnr", "PERCENT", 0, 100, "refuse that share of packets as not ready (RNR)") \
    X(hold_steps, "hold", "STEPS", 0, FABRIC_LONGEST_WAIT, "delay each send completion")        \
    X(hold_burst, "hold-burst", "POLLS", 0, UINT16_MAX,                                         \
      "hold them until the sender polls so often without posting")                              \
    X(max_qps, "max-qps", "N", 1, NIC_MAX_QPS, "queue pairs per NIC")                           \
    X(max_ahs, "max-ahs", "N", 1, NIC_MAX_AHS, "address handles per NIC")                       \
    X(max_mrs, "max-mrs", "N", 1, NIC_MAX_MRS, "memory regions per NIC")                        \
    X(max_pages, "max-pages", "N", 1, UINT32_MAX, "registered pages per NIC")                   \
    X(max_write_pages, "max-write-pages", "N", 1, NIC_MAX_WRITE_PAGES,                          \
      "pages in one registration with remote write")                                            \
    X(write_errno, "write-errno", "N", 1, UINT8_MAX,                                            \
      "errno of a registration over that limit (12)")                                           \
    X(rnr_delay, "rnr-delay", "STEPS", 1, FABRIC_LONGEST_WAIT, "the first wait after RNR (4)")  \
    X(gone_status, "gone-status", "N", 1, UINT8_MAX,                                            \
      "status for a peer that has ended (9; or 8, 13, 15)")                                     \
    X(qkey_status, "qkey-status", "N", 1, SOFTEFA_SWALLOW,                                      \
      "status for a wrong QKEY (9); 256 drops it and succeeds")                                 \
    X(mismatch_status, "mismatch-status", "N", 1, SOFTEFA_SWALLOW,                              \
      "the same for mismatched unsolicited flags (18)")                                         \
    X(doorbell_batch, "doorbell-batch", "N", 1, NIC_MAX_SQ_DEPTH,                               \
      "blocks of 64 bytes per doorbell (16)")                                                   \
    X(false_status, "false-status", "N", 1, UINT8_MAX, "status of --false-failure (13)")

enum {
    WIRE_MAX_SLOW = 100000,
    WIRE_MAX_CONSTANT = 5000,
};

/* X(field, least above 0, help). The limits keep every delay within 64 bits of nanoseconds. */
#define WIRE_CONSTANTS(X)                                              \
    X(latency, 0.0001, "us for one trip (L)")                          \
    X(gap, 0.0001, "us between a QP's work requests (g)")              \
    X(bandwidth, 0.01, "GB/s of a NIC, each way (B); 0 is unlimited")  \
    X(packet, 0.0001, "us more for the trip of a full packet")         \
    X(uplink, 0.01, "GB/s of a PCIe uplink, each way; 0 is unlimited") \
    X(command, 0.0001, "us for a firmware command; a guess")           \
    X(page, 0.0001, "us more for each page registered; a guess")

static inline bool wire_constant_fits(double value, double least)
{
    return value == 0 || (value >= least && value <= WIRE_MAX_CONSTANT);
}

#endif
