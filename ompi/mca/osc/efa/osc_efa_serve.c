/* SPDX-License-Identifier: BSD-3-Clause */
/* Carrying out accesses at their target. The endpoint's lock makes each fragment atomic. */
#include "ompi/mca/osc/efa/osc_efa.h"

#include "core/util/copy.h"

typedef struct fragment {
    ompi_osc_efa_access access;
    ompi_osc_efa_buffer target;
    uint64_t position;
    const uint8_t *operand;
    ompi_osc_efa_bounds bounds;
} fragment;

bool ompi_osc_efa_serve_layout(ompi_osc_efa_peer *peer, unsigned slot, ompi_osc_efa_body body)
{
    ompi_osc_efa_target *target = &peer->target;
    ompi_osc_efa_layout_part part;
    if (slot >= OMPI_OSC_EFA_LAYOUT_SLOTS || !ompi_osc_efa_take(&body, &part, sizeof part) ||
        body.size == 0 || body.size % sizeof(ompi_osc_efa_node) != 0) {
        return false;
    }
    if (!target->layouts) {
        target->layouts = efac_alloc_zeroed(OMPI_OSC_EFA_LAYOUT_SLOTS * sizeof(void *));
    }
    target->valid_layouts &= ~(1U << slot);
    if (part.first == 0) {
        ompi_osc_efa_layout_drop(target->layouts[slot]);
        target->layouts[slot] = ompi_osc_efa_layout_new();
    }
    ompi_osc_efa_layout *layout = target->layouts[slot];
    if (!layout || part.first != layout->count) {
        return false;
    }
    ompi_osc_efa_layout_append(layout, body.bytes, body.size / sizeof(ompi_osc_efa_node));
    bool is_valid = layout->count == part.total && ompi_osc_efa_layout_is_valid(layout);
    target->valid_layouts |= (unsigned)is_valid << slot;
    return is_valid || layout->count < part.total;
}

static bool parse(ompi_osc_efa_peer *peer, ompi_osc_efa_body body, fragment *parsed)
{
    ompi_osc_efa_access *access = &parsed->access;
    if (!ompi_osc_efa_take(&body, access, sizeof *access) || access->size == 0 ||
        ompi_osc_efa_message_size(access->size) > peer->route.message_max) {
        return false;
    }
    parsed->target = (ompi_osc_efa_buffer){peer->window->own.span.address + access->offset, NULL};
    parsed->position = 0;
    if (access->layout != OMPI_OSC_EFA_CONTIGUOUS) {
        if (access->layout >= OMPI_OSC_EFA_LAYOUT_SLOTS ||
            !(peer->target.valid_layouts & 1U << access->layout) ||
            !ompi_osc_efa_take(&body, &parsed->position, sizeof parsed->position)) {
            return false;
        }
        parsed->target.layout = peer->target.layouts[access->layout];
    }
    parsed->operand = body.bytes;
    parsed->bounds = ompi_osc_efa_bounds_of(peer->window);
    return body.size == ompi_osc_efa_operand_size(access) &&
           (!ompi_osc_efa_is_reduction(access->op) || ompi_osc_efa_reduction_is_valid(access));
}

/* `before` is what the target holds. Only a compare-and-swap reads it. */
static bool apply(fragment *it, const uint8_t *before)
{
    size_t size = it->access.size;
    if (ompi_osc_efa_is_reduction(it->access.op)) {
        return ompi_osc_efa_reduce(&it->access, it->operand, it->target, it->position, &it->bounds);
    }
    bool stores =
        it->access.op == OMPI_OP_REPLACE || (it->access.op == OMPI_OSC_EFA_COMPARE_SWAP && before &&
                                             memcmp(before, it->operand + size, size) == 0);
    return !stores ||
           ompi_osc_efa_scatter(it->target, it->operand, it->position, size, &it->bounds);
}

/* Small answers share a packet with the ACK that follows. */
static void fetch_and_apply(ompi_osc_efa_peer *peer, fragment *it)
{
    static uint8_t before[EFAC_AM_SIZE_MAX];
    bool allowed =
        ompi_osc_efa_gather(before, it->target, it->position, it->access.size, &it->bounds) &&
        apply(it, before);
    size_t size = allowed ? it->access.size : 0;
    efac_copy(ompi_osc_efa_begin(peer, OMPI_OSC_EFA_DATA, allowed ? 0 : OMPI_OSC_EFA_REFUSED, size,
                                 size < peer->route.message_max / 2U),
              before, size);
    ompi_osc_efa_commit();
    peer->target.served += ompi_osc_efa_fetch_cost(it->access.size);
}

bool ompi_osc_efa_serve_access(ompi_osc_efa_peer *peer, unsigned flags, ompi_osc_efa_body body)
{
    fragment it;
    if (!parse(peer, body, &it)) {
        return false;
    }
    if (flags & OMPI_OSC_EFA_FETCHES) {
        fetch_and_apply(peer, &it);
    } else if (!apply(&it, NULL)) {
        peer->target.refused = true;
    } else if (flags & OMPI_OSC_EFA_NOTIFIES) {
        ompi_osc_efa.btl->count_notified(it.access.size, (flags & OMPI_OSC_EFA_LAST_FRAGMENT) != 0);
    }
    return true;
}
