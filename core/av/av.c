/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/av/av.h"

#include <assert.h>

void efac_av_open(efac_av *av, enum fi_av_type type, bool strict, size_t entry_size,
                  efac_counters *counters)
{
    efac_av_mode trusting = type == FI_AV_TABLE ? EFAC_AV_TABLE : EFAC_AV_MAP;
    *av = (efac_av){.mode = strict ? EFAC_AV_STRICT : trusting, .type = type, .counters = counters};
    efac_list_init(&av->implicit);
    efac_peer_map_init(&av->peers, entry_size);
}

void efac_av_close(efac_av *av)
{
    efac_peer_map_clear(&av->peers);
    free(av->entries);
}

static void join_implicit(efac_av *av, efac_peer_entry *entry)
{
    entry->index = EFAC_NO_INDEX;
    efac_list_append(&av->implicit, &entry->link);
    av->implicit_count++;
}

static void leave_implicit(efac_av *av, efac_peer_entry *entry)
{
    assert(efac_av_is_implicit(entry));
    efac_list_detach(&entry->link);
    av->implicit_count--;
}

efac_peer_entry *efac_av_add_implicit(efac_av *av, uint64_t incarnation)
{
    efac_peer_entry *entry = efac_peer_map_add(&av->peers, incarnation);
    join_implicit(av, entry);
    return entry;
}

void efac_av_evict_implicit(efac_av *av, efac_peer_entry *entry)
{
    leave_implicit(av, entry);
    efac_peer_map_remove(&av->peers, entry);
}

void efac_av_promote(efac_av *av, efac_peer_entry *entry)
{
    /* On arm64, a kernel may hand out 52-bit addresses, and malloc may tag their top byte. */
    if (av->type != FI_AV_TABLE && (uintptr_t)entry > EFAC_AV_LOCATION_MASK) {
        efac_fatal("this process's memory has addresses of more than %d bits. Fix: set "
                   "mtl_efa_av_type to table.",
                   EFAC_AV_STAMP_SHIFT);
    }
    av->entries = efac_grow(av->entries, sizeof(void *), &av->capacity, av->count + 1);
    leave_implicit(av, entry);
    entry->index = (uint32_t)av->count;
    av->entries[av->count++] = entry;
}

void efac_av_demote(efac_av *av, efac_peer_entry *entry)
{
    assert(entry->index < av->count && av->entries[entry->index] == entry);
    av->entries[entry->index] = NULL;
    join_implicit(av, entry);
}

/* The stamp is the index's low bits, so an entry that is used again gets a different address. */
fi_addr_t efac_av_address_of(const efac_av *av, const efac_peer_entry *entry)
{
    if (av->type == FI_AV_TABLE) {
        return entry->index;
    }
    return (uint64_t)entry->index << EFAC_AV_STAMP_SHIFT | (uintptr_t)entry;
}

fi_addr_t efac_av_translate(efac_av *av, uint32_t index)
{
    if (index >= av->count || !av->entries[index]) {
        return FI_ADDR_NOTAVAIL;
    }
    if (av->type == FI_AV_TABLE) {
        return index;
    }
    av->counters->av_translations++;
    return efac_av_address_of(av, av->entries[index]);
}

/* Never dereferences `address`: compares it with the few entries whose index has its stamp. */
efac_peer_entry *efac_av_resolve_checked(const efac_av *av, fi_addr_t address)
{
    if (av->type == FI_AV_TABLE) {
        return address < av->count ? av->entries[address] : NULL;
    }
    size_t stamps = (size_t)1 << (64 - EFAC_AV_STAMP_SHIFT);
    for (size_t index = address >> EFAC_AV_STAMP_SHIFT; index < av->count; index += stamps) {
        efac_peer_entry *entry = av->entries[index];
        if (entry && efac_av_address_of(av, entry) == address) {
            return entry;
        }
    }
    return NULL;
}
