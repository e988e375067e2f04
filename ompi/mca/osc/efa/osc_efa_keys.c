/* SPDX-License-Identifier: BSD-3-Clause */
/* The keys of peers' memory, each fetched when it is first needed. */
#include "ompi/mca/osc/efa/osc_efa.h"

#include <search.h>

void ompi_osc_efa_look_up(ompi_osc_efa_peer *peer, ompi_osc_efa_span span)
{
    if (ompi_osc_efa_is_answered(peer, peer->origin.lookup_mark)) {
        memcpy(ompi_osc_efa_begin(peer, OMPI_OSC_EFA_LOOKUP, 0, sizeof span, true), &span,
               sizeof span);
        ompi_osc_efa_commit();
        peer->origin.lookup_mark = peer->origin.sent;
    }
}

static bool holds(const ompi_osc_efa_region *region, ompi_osc_efa_span span)
{
    return region &&
           ompi_osc_efa_is_within(span.address, span.size, region->span.address, region->span.size);
}

const ompi_osc_efa_region *ompi_osc_efa_key_for(ompi_osc_efa_peer *peer, ompi_osc_efa_span span)
{
    ompi_osc_efa_origin *origin = &peer->origin;
    if (!peer->window->is_dynamic || holds(origin->region, span)) {
        return origin->region;
    }
    origin->region = ompi_osc_efa_find_region(&origin->regions, span);
    return holds(origin->region, span) ? origin->region : NULL;
}

bool ompi_osc_efa_handle_key(ompi_osc_efa_peer *peer, ompi_osc_efa_body body)
{
    ompi_osc_efa_origin *origin = &peer->origin;
    ompi_osc_efa_key key;
    if (!ompi_osc_efa_take(&body, &key, sizeof key)) {
        return false;
    }
    ompi_osc_efa_region *region = efac_alloc_zeroed(sizeof *region);
    region->span = (ompi_osc_efa_span){key.handle.key.base, key.handle.key.size};
    region->handle = key.handle;
    region->is_exposed = key.handle.key.access != 0;
    origin->number = key.number;
    origin->displacement_unit = key.displacement_unit;
    if (ompi_osc_efa_add_region(&origin->regions, region)) {
        origin->region = region;
    } else {
        free(region); /* two threads have asked for it */
    }
    return true;
}

bool ompi_osc_efa_handle_forget(ompi_osc_efa_peer *peer, ompi_osc_efa_body body)
{
    ompi_osc_efa_origin *origin = &peer->origin;
    ompi_osc_efa_span span;
    if (!peer->window->is_dynamic || !ompi_osc_efa_take(&body, &span, sizeof span)) {
        return false;
    }
    ompi_osc_efa_region *region = ompi_osc_efa_find_region(&origin->regions, span);
    tdelete(&span, &origin->regions, ompi_osc_efa_compare_spans);
    free(region);
    origin->region = NULL;
    ompi_osc_efa_send(peer, OMPI_OSC_EFA_FORGOTTEN, 0, NULL, 0);
    return true;
}
