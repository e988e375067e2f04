/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A *layout* is where a datatype's bytes lie, as a tree of loops in plain data. Unlike Open MPI's
 * datatypes, it can be sent as it is, entered at any byte, and used by the helper thread.
 */
#ifndef OMPI_OSC_EFA_LAYOUT_H
#define OMPI_OSC_EFA_LAYOUT_H

#include "opal/mca/common/efa/common_efa_compat.h"

/* Repeats a block of bytes, or if it has children, all of them in turn. */
typedef struct ompi_osc_efa_node {
    int64_t offset;
    int64_t stride;
    uint64_t count;
    uint64_t size;  /* packed bytes in one repeat */
    uint64_t start; /* packed bytes before it in one repeat of its parent */
    uint32_t first_child;
    uint32_t children;
} ompi_osc_efa_node;

typedef struct ompi_osc_efa_layout {
    size_t holders;
    size_t count;
    size_t capacity;
    ompi_osc_efa_node *nodes; /* the first repeats the whole type without end */
} ompi_osc_efa_layout;

/* Typed memory. Addresses are integers, since a displacement may be absolute or negative. */
typedef struct ompi_osc_efa_buffer {
    uintptr_t base;
    ompi_osc_efa_layout *layout; /* NULL if it is contiguous */
} ompi_osc_efa_buffer;

/* The addresses that a copy may touch. For a block outside them, `widen` may find others. */
typedef struct ompi_osc_efa_bounds {
    uintptr_t base;
    size_t size;
    bool (*widen)(struct ompi_osc_efa_bounds *bounds, uintptr_t address, size_t size);
    void *context;
} ompi_osc_efa_bounds;

static inline bool ompi_osc_efa_is_within(uint64_t address, uint64_t size, uint64_t base,
                                          uint64_t room)
{
    return address - base <= room && size <= room - (address - base);
}

static inline bool ompi_osc_efa_bounds_allow(ompi_osc_efa_bounds *bounds, uintptr_t address,
                                             size_t size)
{
    return ompi_osc_efa_is_within(address, size, bounds->base, bounds->size) ||
           (bounds->widen && bounds->widen(bounds, address, size));
}

/* These return a layout with one holder. The second is empty, for nodes from a peer. */
ompi_osc_efa_layout *ompi_osc_efa_layout_of(const opal_datatype_t *type);
ompi_osc_efa_layout *ompi_osc_efa_layout_new(void);
void ompi_osc_efa_layout_free(ompi_osc_efa_layout *layout);
void ompi_osc_efa_layout_append(ompi_osc_efa_layout *layout, const void *nodes, size_t count);
/* Can a layout from a peer be walked safely? */
bool ompi_osc_efa_layout_is_valid(const ompi_osc_efa_layout *layout);
bool ompi_osc_efa_layouts_are_equal(const ompi_osc_efa_layout *one,
                                    const ompi_osc_efa_layout *other);

/* Both take NULL. */
static inline ompi_osc_efa_layout *ompi_osc_efa_layout_hold(ompi_osc_efa_layout *layout)
{
    if (layout) {
        layout->holders++;
    }
    return layout;
}

static inline void ompi_osc_efa_layout_drop(ompi_osc_efa_layout *layout)
{
    if (layout && --layout->holders == 0) {
        ompi_osc_efa_layout_free(layout);
    }
}

/*
 * Copy `size` packed bytes, from `position` on. Return false, perhaps after copying some, at a
 * block that the bounds do not allow. `bounds` may be NULL.
 */
bool ompi_osc_efa_gather(void *packed, ompi_osc_efa_buffer from, uint64_t position, size_t size,
                         ompi_osc_efa_bounds *bounds);
bool ompi_osc_efa_scatter(ompi_osc_efa_buffer to, const void *packed, uint64_t position,
                          size_t size, ompi_osc_efa_bounds *bounds);

#endif
