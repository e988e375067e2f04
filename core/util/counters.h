/* SPDX-License-Identifier: BSD-3-Clause */
/* Every counter, once: the struct, the MPI_T variables and the stats line come from this list. */
#ifndef EFAC_UTIL_COUNTERS_H
#define EFAC_UTIL_COUNTERS_H

#include <stdint.h>

#define EFAC_COUNTERS(X)                                                                       \
    X(self_sends, "Messages sent to this rank itself")                                         \
    X(shm_sends, "Messages sent through shared memory")                                        \
    X(srd_sends, "Messages sent through the device")                                           \
    X(self_recvs, "Messages that arrived from this rank itself")                               \
    X(shm_recvs, "Messages that arrived through shared memory")                                \
    X(srd_recvs, "Messages that arrived through the device")                                   \
    X(rendezvous_sends, "Large messages, which waited for the matching receive")               \
    X(coalesced_sends, "Messages that shared a packet with others")                            \
    X(unexpected_messages, "Messages that arrived before their receive was posted")            \
    X(throttled_peers, "Times that a sender was paused because the unexpected budget ran out") \
    X(inline_packets, "Packets that fitted inside their work request")                         \
    X(rdma_reads, "RDMA reads posted")                                                         \
    X(rdma_writes, "RDMA writes posted")                                                       \
    X(rdma_writedata, "RDMA writes posted that carried CQ data")                               \
    X(rma_puts, "Puts started, writedata included")                                            \
    X(rma_gets, "Gets started")                                                                \
    X(rma_atomics, "Atomic operations started")                                                \
    X(rma_in_packets, "Puts and gets that the target's software had to serve")                 \
    X(writedata_arrivals, "Writedata operations that arrived")                                 \
    X(writedata_receives, "Writedata arrivals whose RDMA write consumed a posted receive")     \
    X(writedata_credits, "Credits granted to peers for unsolicited writedata")                 \
    X(rdma_fallbacks, "Transfers sent in packets because a registration or an RDMA failed")    \
    X(cma_bytes, "Bytes that this rank copied by cross-memory attach")                         \
    X(streamed_bytes, "Bytes of large messages that this rank sent in packets on request")     \
    X(headerless_packets, "Packets that arrived without a header")                             \
    X(rnr_retries, "Packets queued again because the receiver was not ready")                  \
    X(helper_turns, "Times that the helper thread made progress for the program")              \
    X(probes, "Keepalives sent to learn whether a peer can still be reached")                  \
    X(failovers, "Failed paths to peers whose work has moved to other rails")                  \
    X(replayed_operations, "Operations sent again on another rail")                            \
    X(close_reposts, "Packets queued again while the endpoint was closing")                    \
    X(reordered_packets, "Packets that arrived out of order")                                  \
    X(duplicate_packets, "Packets dropped because they had arrived before")                    \
    X(stale_packets, "Packets dropped because their connection had ended")                     \
    X(malformed_packets, "Packets dropped because they were malformed")                        \
    X(send_completions, "Send-queue completions from the device")                              \
    X(receive_completions, "Packets received, on any link")                                    \
    X(stale_completions, "Completions skipped because their queue pair was gone")              \
    X(peer_lookups, "Times that a packet's sender was looked up")                              \
    X(peer_hash_lookups, "Peer look-ups that needed the hash table")                           \
    X(peer_promotions, "Implicit peers promoted into the address vector")                      \
    X(peer_evictions, "Implicit peers evicted")                                                \
    X(ah_evictions, "Address handles given up to make room for others")                        \
    X(av_translations, "Sources translated from an index to an FI_AV_MAP address")             \
    X(mr_cache_hits, "Buffers found registered")                                               \
    X(mr_cache_misses, "Buffers that had to be registered")                                    \
    X(mr_cache_bypasses, "Buffers left unregistered for a full cache or an earlier refusal")   \
    X(mr_invalidations, "Registrations dropped because their memory was released")             \
    X(osc_operations, "One-sided operations that osc/efa carried")                             \
    X(osc_messages, "One-sided operations that went as active messages")                       \
    X(osc_datatypes, "Derived datatypes described to a target")                                \
    X(am_packets, "Packets of active messages sent")                                           \
    X(head_bytes, "Bytes of large messages that this rank sent ahead, in packets")             \
    X(mr_first_uses, "Buffers left unregistered because they were not known to be reused")     \
    X(coll_barriers, "Barriers that coll/efa carried")                                         \
    X(coll_bcasts, "Broadcasts that coll/efa carried")                                         \
    X(coll_reduces, "Calls of MPI_Reduce that coll/efa carried")                               \
    X(coll_allreduces, "Calls of MPI_Allreduce that coll/efa carried")                         \
    X(coll_allgathers, "Calls of MPI_Allgather that coll/efa carried")                         \
    X(coll_alltoalls, "Calls of MPI_Alltoall that coll/efa carried")                           \
    X(coll_passed_on, "Collectives that coll/efa passed to another component")                 \
    X(coll_set_ups, "Communicators that coll/efa has set up")                                  \
    X(coll_refusals, "Communicators for which coll/efa had no memory")

typedef struct efac_counters {
#define EFAC_COUNTER_FIELD(name, help) uint64_t name;
    EFAC_COUNTERS(EFAC_COUNTER_FIELD)
#undef EFAC_COUNTER_FIELD
} efac_counters;

#endif
