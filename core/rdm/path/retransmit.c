/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/path/retransmit.h"

#include "core/efacore.h"

void efac_rtx_init(efac_rtx_queue *rtx, efac_blocks *blocks)
{
    *rtx = (efac_rtx_queue){.unposted = &rtx->entries, .blocks = blocks};
    efac_list_init(&rtx->entries);
}

efac_rtx_entry *efac_rtx_entry_new(efac_rtx_queue *rtx, efac_rtx_kind kind, size_t size)
{
    efac_rtx_entry *entry = efac_block_get(rtx->blocks, sizeof *entry + size);
    *entry = (efac_rtx_entry){
        .kind = kind, .path = EFAC_NO_PATH, .requests = kind != EFAC_RTX_FLUSH, .size = size};
    return entry;
}

efac_rtx_entry *efac_rtx_entry_copy(efac_rtx_queue *rtx, const efac_rtx_entry *entry)
{
    efac_rtx_entry *copy = efac_block_get(rtx->blocks, sizeof *entry + entry->size);
    memcpy(copy, entry, sizeof *entry + entry->size);
    copy->path = EFAC_NO_PATH;
    copy->posted = 0;
    return copy;
}

void efac_rtx_append(efac_rtx_queue *rtx, efac_rtx_entry *entry)
{
    efac_list_append(&rtx->entries, &entry->link);
    if (efac_rtx_is_posted(rtx) && entry->requests > 0) {
        rtx->unposted = &entry->link;
    }
}

static void free_entry(efac_rtx_queue *rtx, efac_rtx_entry *entry)
{
    if (rtx->unposted == &entry->link) {
        rtx->unposted = entry->link.next;
    }
    efac_list_remove(&entry->link);
    efac_block_put(rtx->blocks, entry, sizeof *entry + entry->size);
}

static void complete_flushes(efac_rtx_queue *rtx)
{
    EFAC_LIST_FOREACH_SAFE (link, &rtx->entries) {
        efac_rtx_entry *entry = efac_rtx_entry_at(link);
        if (entry->kind != EFAC_RTX_FLUSH) {
            return;
        }
        entry->flush.callback(entry->flush.context, rtx->lost_some ? -FI_ECANCELED : 0);
        free_entry(rtx, entry);
    }
}

void efac_rtx_release(efac_rtx_queue *rtx, efac_rtx_entry *entry)
{
    free_entry(rtx, entry);
    complete_flushes(rtx);
}

void efac_rtx_flush(efac_rtx_queue *rtx, efac_flush_callback *callback, void *context)
{
    efac_rtx_entry *entry = efac_rtx_entry_new(rtx, EFAC_RTX_FLUSH, 0);
    entry->flush.callback = callback;
    entry->flush.context = context;
    efac_rtx_append(rtx, entry);
    complete_flushes(rtx);
}

/* Releasing an entry may free the flushes after it, so a walk steps over them beforehand. */
static efac_list *next_operation(const efac_rtx_queue *rtx, const efac_list *link)
{
    efac_list *next = link->next;
    while (next != &rtx->entries && efac_rtx_entry_at(next)->kind == EFAC_RTX_FLUSH) {
        next = next->next;
    }
    return next;
}

#define FOREACH_OPERATION(link, rtx)                                               \
    for (efac_list * (link) = next_operation(rtx, &(rtx)->entries), *link##_after; \
         (link) != &(rtx)->entries && (link##_after = next_operation(rtx, link));  \
         (link) = link##_after)

bool efac_rtx_acknowledge(efac_rtx_queue *rtx, uint32_t received)
{
    if ((int32_t)(received - rtx->acknowledged) <= 0) {
        return false;
    }
    rtx->acknowledged = received;
    FOREACH_OPERATION (link, rtx) {
        efac_rtx_entry *entry = efac_rtx_entry_at(link);
        if (entry->kind != EFAC_RTX_PACKETS) {
            continue;
        }
        if ((int32_t)(entry->header.sequence + entry->requests - received) > 0) {
            break;
        }
        efac_rtx_release(rtx, entry);
    }
    return true;
}

static bool is_delivered(const efac_rtx_entry *entry, const efac_sack *sack)
{
    if (entry->kind != EFAC_RTX_PACKETS || !sack) {
        return false;
    }
    for (uint32_t packet = 0; packet < entry->requests; packet++) {
        if (!efac_sack_has(sack, entry->header.sequence + packet)) {
            return false;
        }
    }
    return true;
}

static void describe_packets(efac_purged *purged)
{
    const efac_rtx_entry *entry = purged->entry;
    efac_packet_type type = efac_header_type(&entry->header);
    size_t fixed = 0;
    if (type == EFAC_PACKET_EAGER || type == EFAC_PACKET_EAGER_FIRST || type == EFAC_PACKET_RTS) {
        purged->id = entry->header.envelope.tag;
        purged->flags = FI_TAGGED;
        fixed = type == EFAC_PACKET_EAGER_FIRST ? sizeof(efac_eager_first) : 0;
        fixed = type == EFAC_PACKET_RTS ? entry->size : fixed; /* its data is still the user's */
    } else if (type == EFAC_PACKET_PUT || type == EFAC_PACKET_GET || type == EFAC_PACKET_ATOMIC) {
        purged->flags = FI_RMA;
        fixed = type == EFAC_PACKET_PUT ? sizeof(efac_put) : entry->size;
    }
    purged->payload = (efac_body){entry->body + fixed, entry->size - fixed};
}

efac_purged efac_rtx_describe(efac_rtx_entry *entry, const efac_sack *sack)
{
    bool is_rdma = entry->kind == EFAC_RTX_RDMA;
    bool certain = is_rdma ? entry->posted == 0 && entry->piece.posted == 0
                           : entry->posted < entry->requests || sack;
    efac_purged purged = {.outcome = certain ? EFAC_UNDELIVERED : EFAC_OUTCOME_UNKNOWN,
                          .flags = is_rdma ? FI_RMA : 0,
                          .entry = entry};
    if (!is_rdma) {
        describe_packets(&purged);
    }
    return purged;
}

void efac_rtx_purge(efac_rtx_queue *rtx, uint8_t path, const efac_sack *sack,
                    efac_purge_callback *callback, void *context)
{
    FOREACH_OPERATION (link, rtx) {
        efac_rtx_entry *entry = efac_rtx_entry_at(link);
        if (path != EFAC_NO_PATH && entry->path != path) {
            continue;
        }
        if (!is_delivered(entry, sack)) {
            efac_purged purged = efac_rtx_describe(entry, sack);
            efac_rtx_entry *replay = callback(context, &purged);
            if (replay) {
                efac_list_append(link, &replay->link);
            }
            rtx->lost_some |= !replay;
        }
        efac_rtx_release(rtx, entry);
    }
    rtx->unposted = rtx->entries.next;
}
