/* SPDX-License-Identifier: BSD-3-Clause */
/* Fills a snapshot with items, turning contexts and their ranks into names and world ranks. */
#ifndef OPAL_COMMON_EFA_WHY_BUILDER_H
#define OPAL_COMMON_EFA_WHY_BUILDER_H

#include "opal/mca/common/efa/why/call.h"
#include "opal/mca/common/efa/why/sources.h"

struct why_builder {
    why_snapshot *snapshot;
    const why_call *call; /* NULL if no thread is polling */
    bool *needs;          /* by rank: may it end the call? */
    bool needs_all;
    bool is_unprovable; /* something other than a rank of this job may end the call */
    bool has_foreign_requests;
    uint32_t awaited;    /* items, omitted ones included */
    uint32_t unreceived; /* messages looked at, in this pass */
    uint8_t scope_count;
    uint8_t counts[WHY_ITEM_KINDS];
    const void *scope_objects[WHY_SCOPES_MAX];
    const ompi_communicator_t *needed_whole; /* the last that was added to `needs` */
};

/* Between these two, the table of communicators is locked. The caller frees the snapshot. */
void why_builder_begin(why_builder *builder, const why_call *call);
why_snapshot *why_builder_end(why_builder *builder);

/* Merges the item with an equal one, or adds it if its kind has room. Returns false if not. */
bool why_add_item(why_builder *builder, why_item item);
/* Returns an item for a message from `envelope.rank`, which may be a wildcard. */
why_item why_item_from(why_builder *builder, why_item_kind kind, efac_envelope envelope,
                       size_t size);
why_item why_item_to(why_builder *builder, uint64_t peer, const efac_request *send);
/* Notes that the item's peer may end the call. `context` says who a wildcard stands for. */
void why_need_peer(why_builder *builder, const why_item *item, uint32_t context);
/* Does so too, and adds the item as awaited. */
void why_await(why_builder *builder, why_item item, uint32_t context);

int32_t why_world_rank(uint64_t name);

/* Takes a snapshot under the endpoint's lock. It has room for WHY_ITEMS_MAX items. */
why_snapshot *why_take_snapshot(const why_call *call);

#endif
