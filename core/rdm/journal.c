/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/journal.h"

#include "core/util/error.h"

#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>

void efac_journal_init(efac_journal *journal)
{
    *journal = (efac_journal){.unposted = &journal->entries};
    efac_list_init(&journal->entries);
}

efac_entry *efac_entry_new(efac_entry_kind kind, size_t size)
{
    efac_entry *entry = efac_alloc(sizeof *entry + size);
    *entry = (efac_entry){
        .kind = kind, .path = EFAC_NO_PATH, .requests = kind != EFAC_ENTRY_FLUSH, .size = size};
    return entry;
}

efac_entry *efac_entry_copy(const efac_entry *entry)
{
    efac_entry *copy = efac_alloc(sizeof *entry + entry->size);
    memcpy(copy, entry, sizeof *entry + entry->size);
    copy->path = EFAC_NO_PATH;
    copy->posted = 0;
    return copy;
}

static void insert_before(efac_journal *journal, efac_list *place, efac_entry *entry)
{
    efac_list_append(place, &entry->link);
    journal->bytes += entry->size;
}

void efac_journal_append(efac_journal *journal, efac_entry *entry)
{
    insert_before(journal, &journal->entries, entry);
    if (efac_journal_is_posted(journal) && entry->requests > 0) {
        journal->unposted = &entry->link;
    }
}

static void discard(efac_journal *journal, efac_entry *entry)
{
    if (journal->unposted == &entry->link) {
        journal->unposted = entry->link.next;
    }
    efac_list_remove(&entry->link);
    journal->bytes -= entry->size;
    free(entry);
}

static void complete_flushes(efac_journal *journal)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that a freed entry was unlinked */
    EFAC_LIST_FOREACH_SAFE (link, &journal->entries) {
        efac_entry *entry = efac_entry_at(link);
        if (entry->kind != EFAC_ENTRY_FLUSH) {
            return;
        }
        entry->flush.callback(entry->flush.context, journal->lost_some ? -FI_ECANCELED : 0);
        discard(journal, entry);
    }
}

void efac_journal_release(efac_journal *journal, efac_entry *entry)
{
    discard(journal, entry);
    complete_flushes(journal);
}

void efac_journal_flush(efac_journal *journal, efac_flush_callback *callback, void *context)
{
    efac_entry *entry = efac_entry_new(EFAC_ENTRY_FLUSH, 0);
    entry->flush.callback = callback;
    entry->flush.context = context;
    efac_journal_append(journal, entry);
    complete_flushes(journal);
}

/* Releasing an entry may free the flushes after it, so a walk steps over them beforehand. */
static efac_list *next_operation(const efac_journal *journal, const efac_list *link)
{
    efac_list *next = link->next;
    while (next != &journal->entries && efac_entry_at(next)->kind == EFAC_ENTRY_FLUSH) {
        next = next->next;
    }
    return next;
}

#define FOREACH_OPERATION(link, journal)                                                   \
    for (efac_list * (link) = next_operation(journal, &(journal)->entries), *link##_after; \
         (link) != &(journal)->entries && (link##_after = next_operation(journal, link));  \
         (link) = link##_after)

bool efac_journal_acknowledge(efac_journal *journal, uint32_t received)
{
    if ((int32_t)(received - journal->acknowledged) <= 0) {
        return false;
    }
    journal->acknowledged = received;
    FOREACH_OPERATION (link, journal) {
        efac_entry *entry = efac_entry_at(link);
        if (entry->kind != EFAC_ENTRY_PACKETS) {
            continue;
        }
        if ((int32_t)(entry->header.sequence + entry->requests - received) > 0) {
            break;
        }
        efac_journal_release(journal, entry);
    }
    return true;
}

static bool is_delivered(const efac_entry *entry, const efac_token *token)
{
    if (entry->kind != EFAC_ENTRY_PACKETS || !token) {
        return false;
    }
    for (uint32_t packet = 0; packet < entry->requests; packet++) {
        if (!efac_token_has(token, entry->header.sequence + packet)) {
            return false;
        }
    }
    return true;
}

static void describe_packets(efac_purged *purged)
{
    const efac_entry *entry = purged->entry;
    efac_packet_type type = efac_header_type(&entry->header);
    size_t fixed = 0;
    if (type == EFAC_PACKET_EAGER || type == EFAC_PACKET_FIRST || type == EFAC_PACKET_OFFER) {
        purged->id = entry->header.envelope.tag;
        purged->flags = FI_TAGGED;
        fixed = type == EFAC_PACKET_FIRST ? sizeof(efac_first) : 0;
        fixed = type == EFAC_PACKET_OFFER ? entry->size : fixed; /* its data is still the user's */
    } else if (type == EFAC_PACKET_PUT || type == EFAC_PACKET_GET || type == EFAC_PACKET_ATOMIC) {
        purged->flags = FI_RMA;
        fixed = type == EFAC_PACKET_PUT ? sizeof(efac_put) : entry->size;
    }
    purged->payload = (efac_body){entry->body + fixed, entry->size - fixed};
}

static efac_purged describe(const efac_entry *entry, const efac_token *token)
{
    bool is_rdma = entry->kind == EFAC_ENTRY_RDMA;
    bool certain = entry->posted < entry->requests || (token && !is_rdma);
    efac_purged purged = {.outcome = certain ? EFAC_UNDELIVERED : EFAC_OUTCOME_UNKNOWN,
                          .flags = is_rdma ? FI_RMA : 0,
                          .entry = entry};
    if (!is_rdma) {
        describe_packets(&purged);
    }
    return purged;
}

void efac_journal_purge(efac_journal *journal, uint8_t path, const efac_token *token,
                        efac_purge_callback *callback, void *context)
{
    FOREACH_OPERATION (link, journal) {
        efac_entry *entry = efac_entry_at(link);
        if (path != EFAC_NO_PATH && entry->path != path) {
            continue;
        }
        if (!is_delivered(entry, token)) {
            efac_purged purged = describe(entry, token);
            efac_entry *replay = callback(context, &purged);
            if (replay) {
                insert_before(journal, link, replay);
            }
            journal->lost_some |= !replay;
        }
        efac_journal_release(journal, entry);
    }
    journal->unposted = journal->entries.next;
}
