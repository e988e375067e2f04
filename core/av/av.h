/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The address vector (AV): the peers that have an fi_addr_t. An FI_AV_TABLE address is the peer's
 * index; an FI_AV_MAP address is a pointer to its entry, with a stamp in the top bits that only
 * strict mode reads. Peers that sent to us without being inserted are implicit peers.
 */
#ifndef EFAC_AV_AV_H
#define EFAC_AV_AV_H

#include "core/av/peer_map.h"
#include "core/util/counters.h"

#include <rdma/fabric.h>

#define EFAC_AV_STAMP_SHIFT 48
#define EFAC_AV_LOCATION_MASK ((UINT64_C(1) << EFAC_AV_STAMP_SHIFT) - 1)

typedef enum efac_av_mode {
    EFAC_AV_MAP,
    EFAC_AV_TABLE,
    EFAC_AV_STRICT
} efac_av_mode;

typedef struct efac_av {
    efac_av_mode mode; /* `type` and the strict flag together, so that one compare tests both */
    enum fi_av_type type;
    efac_peer_entry **entries;
    size_t count;
    size_t capacity;
    efac_list implicit; /* the implicit peers, the least recently heard first */
    size_t implicit_count;
    efac_peer_map peers;
    efac_counters *counters;
} efac_av;

void efac_av_open(efac_av *av, enum fi_av_type type, bool strict, size_t entry_size,
                  efac_counters *counters);
void efac_av_close(efac_av *av);

/* Every new peer starts as an implicit peer. */
efac_peer_entry *efac_av_add_implicit(efac_av *av, uint64_t incarnation);
void efac_av_evict_implicit(efac_av *av, efac_peer_entry *entry);
/* Gives an implicit peer the next index. The entry does not move. Indices are never reused. */
void efac_av_promote(efac_av *av, efac_peer_entry *entry);
void efac_av_demote(efac_av *av, efac_peer_entry *entry);

fi_addr_t efac_av_address_of(const efac_av *av, const efac_peer_entry *entry);
/* The address of a completion's source; FI_ADDR_NOTAVAIL for an implicit or removed peer. */
fi_addr_t efac_av_translate(efac_av *av, uint32_t index);
/* NULL for an address that is stale or not from this AV. */
efac_peer_entry *efac_av_resolve_checked(const efac_av *av, fi_addr_t address);

static inline bool efac_av_is_implicit(const efac_peer_entry *entry)
{
    return entry->index == EFAC_NO_INDEX;
}

static inline void efac_av_touch_implicit(efac_av *av, efac_peer_entry *entry)
{
    efac_list_move_to_end(&av->implicit, &entry->link);
}

static inline void efac_av_make_oldest(efac_av *av, efac_peer_entry *entry)
{
    efac_list_remove(&entry->link);
    efac_list_append(av->implicit.next, &entry->link);
}

/* Returns NULL only in strict mode; otherwise the address is trusted. */
EFAC_INLINE efac_peer_entry *efac_av_resolve(const efac_av *av, fi_addr_t address)
{
    if (av->mode == EFAC_AV_MAP) {
        return (efac_peer_entry *)(uintptr_t)(address & EFAC_AV_LOCATION_MASK);
    }
    if (av->mode == EFAC_AV_TABLE) {
        return av->entries[address];
    }
    return efac_av_resolve_checked(av, address);
}

#endif
