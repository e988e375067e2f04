/* SPDX-License-Identifier: BSD-3-Clause */
/* This rank's memory: opening it to RDMA, attaching and detaching it, and giving out its keys. */
#include "ompi/mca/osc/efa/osc_efa.h"
#include "opal/mca/common/efa/common_efa_gpu.h"

#include <search.h>

/* An empty span counts as its first byte. */
int ompi_osc_efa_compare_spans(const void *one, const void *other)
{
    const ompi_osc_efa_span *left = one;
    const ompi_osc_efa_span *right = other;
    if (left->address < right->address) {
        return right->address - left->address < left->size ? 0 : -1;
    }
    return left->address - right->address < efac_max(right->size, 1) ? 0 : 1;
}

ompi_osc_efa_region *ompi_osc_efa_find_region(void *const *tree, ompi_osc_efa_span span)
{
    ompi_osc_efa_region **found = tfind(&span, tree, ompi_osc_efa_compare_spans);
    return found ? *found : NULL;
}

bool ompi_osc_efa_add_region(void **tree, ompi_osc_efa_region *region)
{
    ompi_osc_efa_region **place = tsearch(region, tree, ompi_osc_efa_compare_spans);
    if (!place) {
        opal_common_efa_abort("out of memory. Fix: run fewer ranks per node, or attach fewer "
                              "regions to windows.");
    }
    return *place == region;
}

/* Memory that cannot be exposed is still reached by messages. */
void ompi_osc_efa_expose(ompi_osc_efa_region *region, void *base, size_t size)
{
    mca_btl_base_registration_handle_t handle = {.key = {.base = (uintptr_t)base, .size = size}};
    bool is_exposed = ompi_osc_efa.btl->expose(base, size, &handle);
    ompi_osc_efa_lock();
    region->span = (ompi_osc_efa_span){(uintptr_t)base, size};
    region->handle = handle;
    region->is_exposed = is_exposed;
    ompi_osc_efa_unlock();
}

static void withdraw(const ompi_osc_efa_region *region)
{
    if (region->is_exposed) {
        ompi_osc_efa.btl->withdraw(&region->handle);
    }
}

static void free_attached(void *region)
{
    withdraw(region);
    free((void *)((ompi_osc_efa_region *)region)->holders);
    free(region);
}

void ompi_osc_efa_withdraw_all(ompi_osc_efa_window *window)
{
    withdraw(&window->own);
    tdestroy(window->attached, free_attached);
    free(window->empty_attachments);
}

/* ---- Dynamic windows ---- */

/* A block may run on into a region that adjoins its first. */
static bool widen_to_attached(ompi_osc_efa_bounds *bounds, uintptr_t address, size_t size)
{
    ompi_osc_efa_window *window = bounds->context;
    const ompi_osc_efa_region *region =
        ompi_osc_efa_find_region(&window->attached, (ompi_osc_efa_span){address, 0});
    bounds->base = region ? region->span.address : 0;
    for (bounds->size = 0; region;
         region = ompi_osc_efa_find_region(&window->attached,
                                           (ompi_osc_efa_span){bounds->base + bounds->size, 0})) {
        bounds->size += region->span.size;
        if (ompi_osc_efa_is_within(address, size, bounds->base, bounds->size)) {
            return true;
        }
    }
    return false;
}

ompi_osc_efa_bounds ompi_osc_efa_bounds_of(ompi_osc_efa_window *window)
{
    return (ompi_osc_efa_bounds){window->own.span.address, window->own.span.size,
                                 window->is_dynamic ? widen_to_attached : NULL, window};
}

/* An empty region overlaps nothing, and is remembered only so that it can be detached. */
static int attach_empty(ompi_osc_efa_window *window, const void *base)
{
    window->empty_attachments = efac_grow((void *)window->empty_attachments, sizeof base,
                                          &window->empty_capacity, window->empty_count + 1);
    window->empty_attachments[window->empty_count++] = base;
    return MPI_SUCCESS;
}

static int detach_empty(ompi_osc_efa_window *window, const void *base)
{
    for (size_t i = window->empty_count; i-- > 0;) {
        if (window->empty_attachments[i] == base) {
            window->empty_attachments[i] = window->empty_attachments[--window->empty_count];
            return MPI_SUCCESS;
        }
    }
    return MPI_ERR_BASE;
}

int ompi_osc_efa_attach(ompi_win_t *win, void *base, size_t size)
{
    if (win->w_flavor != MPI_WIN_FLAVOR_DYNAMIC) {
        return MPI_ERR_RMA_FLAVOR;
    }
    if (size == 0) {
        return ompi_osc_efa_leave(attach_empty(ompi_osc_efa_enter(win), base));
    }
    if (opal_common_efa_refuse_gpu_memory(base, size, "part of a window")) {
        return MPI_ERR_RMA_ATTACH;
    }
    ompi_osc_efa_region *region = efac_alloc_zeroed(sizeof *region);
    ompi_osc_efa_expose(region, base, size);
    bool is_added = ompi_osc_efa_add_region(&ompi_osc_efa_enter(win)->attached, region);
    ompi_osc_efa_unlock();
    if (!is_added) {
        free_attached(region);
    }
    return is_added ? MPI_SUCCESS : MPI_ERR_RMA_ATTACH;
}

static bool has_forgotten(const ompi_osc_efa_peer *peer, uint64_t forgets)
{
    return peer->target.forgets_answered >= forgets;
}

/* A stale key could reach memory that is no longer the window's. A lost peer uses none. */
static void recall_keys(const ompi_osc_efa_region *region)
{
    for (size_t i = 0; i < region->holder_count; i++) {
        region->holders[i]->target.forgets++;
        ompi_osc_efa_send(region->holders[i], OMPI_OSC_EFA_FORGET, 0, &region->span,
                          sizeof region->span);
    }
    for (size_t i = 0; i < region->holder_count; i++) {
        ompi_osc_efa_await(region->holders[i], has_forgotten, region->holders[i]->target.forgets);
    }
}

int ompi_osc_efa_detach(ompi_win_t *win, const void *base)
{
    if (win->w_flavor != MPI_WIN_FLAVOR_DYNAMIC) {
        return MPI_ERR_RMA_FLAVOR;
    }
    ompi_osc_efa_window *window = ompi_osc_efa_enter(win);
    ompi_osc_efa_region *region =
        ompi_osc_efa_find_region(&window->attached, (ompi_osc_efa_span){(uintptr_t)base, 0});
    if (!region || region->span.address != (uintptr_t)base) {
        return ompi_osc_efa_leave(detach_empty(window, base));
    }
    tdelete(region, &window->attached, ompi_osc_efa_compare_spans);
    recall_keys(region);
    ompi_osc_efa_unlock();
    free_attached(region);
    return MPI_SUCCESS;
}

/* ---- Giving out keys ---- */

/* Returns NULL unless one region holds the whole span. */
static const ompi_osc_efa_region *lend_attached(ompi_osc_efa_peer *peer, ompi_osc_efa_span span)
{
    ompi_osc_efa_region *region = ompi_osc_efa_find_region(&peer->window->attached, span);
    if (!region ||
        !ompi_osc_efa_is_within(span.address, span.size, region->span.address, region->span.size)) {
        return NULL;
    }
    region->holders = efac_grow((void *)region->holders, sizeof(void *), &region->holder_capacity,
                                region->holder_count + 1);
    region->holders[region->holder_count++] = peer;
    return region;
}

bool ompi_osc_efa_serve_lookup(ompi_osc_efa_peer *peer, ompi_osc_efa_body body)
{
    const ompi_osc_efa_window *window = peer->window;
    ompi_osc_efa_span span;
    if (!ompi_osc_efa_take(&body, &span, sizeof span)) {
        return false;
    }
    const ompi_osc_efa_region *region =
        window->is_dynamic ? lend_attached(peer, span) : &window->own;
    if (!region) {
        return true;
    }
    if (peer->target.number < 0) {
        peer->target.number = opal_pointer_array_add(&ompi_osc_efa.peers_by_number, peer);
    }
    efac_am_admit(opal_common_efa_endpoint, peer->address);
    ompi_osc_efa_key key = {region->handle, (uint32_t)peer->target.number,
                            window->displacement_unit};
    memcpy(ompi_osc_efa_begin(peer, OMPI_OSC_EFA_KEY, 0, sizeof key, true), &key, sizeof key);
    ompi_osc_efa_commit();
    return true;
}
