/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi/mca/osc/efa/osc_efa_layout.h"

#include "core/util/copy.h"

#include "opal/mca/common/efa/common_efa_description.h"

/* No datatype is deeper: each level at least doubles its size. */
#define DEPTH_MAX 64

/* ---- Making layouts ---- */

ompi_osc_efa_layout *ompi_osc_efa_layout_new(void)
{
    ompi_osc_efa_layout *layout = efac_alloc_zeroed(sizeof *layout);
    layout->holders = 1;
    return layout;
}

void ompi_osc_efa_layout_free(ompi_osc_efa_layout *layout)
{
    free(layout->nodes);
    free(layout);
}

void ompi_osc_efa_layout_append(ompi_osc_efa_layout *layout, const void *nodes, size_t count)
{
    layout->nodes = efac_grow(layout->nodes, sizeof(ompi_osc_efa_node), &layout->capacity,
                              layout->count + count);
    memcpy(layout->nodes + layout->count, nodes, count * sizeof(ompi_osc_efa_node));
    layout->count += count;
}

static ompi_osc_efa_node node_of(const dt_elem_desc_t *entry)
{
    if (opal_common_efa_is_loop(entry)) {
        return (ompi_osc_efa_node){.stride = entry->loop.extent,
                                   .count = entry->loop.loops,
                                   .size = entry[entry->loop.items].end_loop.size};
    }
    const ddt_elem_desc_t *run = &entry->elem;
    return (ompi_osc_efa_node){.offset = run->disp,
                               .stride = run->extent,
                               .count = run->count,
                               .size = run->blocklen *
                                       opal_datatype_basicDatatypes[run->common.type]->size};
}

static bool is_empty(const ompi_osc_efa_node *node)
{
    return node->count == 0 || node->size == 0;
}

static void add_children(ompi_osc_efa_layout *layout, ompi_osc_efa_node *parent,
                         const dt_elem_desc_t *first, const dt_elem_desc_t *end)
{
    parent->first_child = (uint32_t)layout->count;
    uint64_t start = 0;
    for (const dt_elem_desc_t *entry = first; entry < end;
         entry = opal_common_efa_next_entry(entry)) {
        ompi_osc_efa_node node = node_of(entry);
        node.start = start;
        start += node.count * node.size;
        if (!is_empty(&node)) {
            layout->nodes[layout->count++] = node;
            parent->children++;
        }
    }
    ompi_osc_efa_node *child = &layout->nodes[parent->first_child];
    for (const dt_elem_desc_t *entry = first; entry < end;
         entry = opal_common_efa_next_entry(entry)) {
        ompi_osc_efa_node node = node_of(entry);
        if (!is_empty(&node) && opal_common_efa_is_loop(entry)) {
            add_children(layout, child, entry + 1, entry + entry->loop.items);
        }
        child += !is_empty(&node);
    }
}

ompi_osc_efa_layout *ompi_osc_efa_layout_of(const opal_datatype_t *type)
{
    const dt_type_desc_t *description = type->opt_desc.used ? &type->opt_desc : &type->desc;
    ompi_osc_efa_layout *layout = ompi_osc_efa_layout_new();
    layout->capacity = description->used + 1;
    layout->nodes = efac_alloc_zeroed(layout->capacity * sizeof(ompi_osc_efa_node));
    layout->nodes[layout->count++] =
        (ompi_osc_efa_node){.stride = type->ub - type->lb, .count = UINT64_MAX, .size = type->size};
    add_children(layout, layout->nodes, description->desc, description->desc + description->used);
    return layout;
}

bool ompi_osc_efa_layout_is_valid(const ompi_osc_efa_layout *layout)
{
    for (size_t i = 0; i < layout->count; i++) {
        const ompi_osc_efa_node *node = &layout->nodes[i];
        if (is_empty(node) ||
            (node->children && (node->first_child <= i ||
                                (size_t)node->first_child + node->children > layout->count))) {
            return false;
        }
    }
    return layout->count > 0;
}

bool ompi_osc_efa_layouts_are_equal(const ompi_osc_efa_layout *one,
                                    const ompi_osc_efa_layout *other)
{
    return one == other ||
           (one->count == other->count &&
            memcmp(one->nodes, other->nodes, one->count * sizeof(ompi_osc_efa_node)) == 0);
}

/* ---- Copying ---- */

typedef struct cursor {
    const ompi_osc_efa_node *nodes;
    uint8_t *packed;
    size_t left;
    bool scatters;
    ompi_osc_efa_bounds *bounds;
} cursor;

EFAC_INLINE bool copy_block(cursor *at, uintptr_t address, size_t size)
{
    if (at->bounds && !ompi_osc_efa_bounds_allow(at->bounds, address, size)) {
        return false;
    }
    efac_copy(at->scatters ? (void *)address : at->packed,
              at->scatters ? at->packed : (void *)address, size);
    at->packed += size;
    at->left -= size;
    return true;
}

/* Finds the child that holds a packed byte of one repeat. */
static const ompi_osc_efa_node *child_at(const ompi_osc_efa_node *first, size_t count,
                                         uint64_t position)
{
    while (position > 0 && count > 1) {
        size_t half = count / 2;
        bool is_later = first[half].start <= position;
        first += is_later ? half : 0;
        count = is_later ? count - half : half;
    }
    return first;
}

static bool copy_node(cursor *at, const ompi_osc_efa_node *node, uintptr_t base, uint64_t skipped,
                      unsigned depth);

static bool copy_children(cursor *at, const ompi_osc_efa_node *node, uintptr_t base,
                          uint64_t skipped, unsigned depth)
{
    const ompi_osc_efa_node *first = &at->nodes[node->first_child];
    const ompi_osc_efa_node *child = child_at(first, node->children, skipped);
    skipped -= efac_min(skipped, child->start);
    bool allowed = depth < DEPTH_MAX;
    for (; allowed && at->left > 0 && child < first + node->children; child++, skipped = 0) {
        allowed = copy_node(at, child, base, skipped, depth + 1);
    }
    return allowed;
}

static bool copy_node(cursor *at, const ompi_osc_efa_node *node, uintptr_t base, uint64_t skipped,
                      unsigned depth)
{
    uint64_t repeat = skipped ? skipped / node->size : 0;
    skipped -= repeat * node->size;
    uintptr_t address = base + (uint64_t)node->offset + repeat * (uint64_t)node->stride;
    bool allowed = true;
    for (; allowed && at->left > 0 && repeat < node->count; repeat++, skipped = 0) {
        allowed = node->children
                      ? copy_children(at, node, address, skipped, depth)
                      : copy_block(at, address + skipped, efac_min(node->size - skipped, at->left));
        address += (uint64_t)node->stride;
    }
    return allowed;
}

EFAC_INLINE bool copy_buffer(cursor at, ompi_osc_efa_buffer buffer, uint64_t position)
{
    if (!buffer.layout) {
        return copy_block(&at, buffer.base + position, at.left);
    }
    at.nodes = buffer.layout->nodes;
    return copy_node(&at, at.nodes, buffer.base, position, 0) && at.left == 0;
}

bool ompi_osc_efa_gather(void *packed, ompi_osc_efa_buffer from, uint64_t position, size_t size,
                         ompi_osc_efa_bounds *bounds)
{
    return copy_buffer((cursor){NULL, packed, size, false, bounds}, from, position);
}

bool ompi_osc_efa_scatter(ompi_osc_efa_buffer to, const void *packed, uint64_t position,
                          size_t size, ompi_osc_efa_bounds *bounds)
{
    return copy_buffer((cursor){NULL, (uint8_t *)packed, size, true, bounds}, to, position);
}
