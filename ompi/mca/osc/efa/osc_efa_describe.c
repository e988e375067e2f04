/* SPDX-License-Identifier: BSD-3-Clause */
/* What a snapshot shows of osc/efa's windows. The target speaks for its lock's holders. */
#include "ompi/mca/osc/efa/osc_efa.h"

static void describe_holders(why_builder *builder, const ompi_osc_efa_window *window)
{
    EFAC_LIST_FOREACH (link, &window->holders) {
        const ompi_osc_efa_peer *holder = EFAC_CONTAINER(link, ompi_osc_efa_peer, target.holding);
        why_add_held_lock(builder, window->win, window->id, window->rank, holder->rank,
                          window->is_held_exclusively);
    }
}

void ompi_osc_efa_describe(why_builder *builder)
{
    const ompi_osc_efa_peer *awaited = ompi_osc_efa.awaited;
    if (awaited) {
        bool has_lock = ompi_osc_efa_is_answered(awaited, awaited->origin.lock_mark);
        why_add_window_wait(builder, has_lock ? WHY_WINDOW : WHY_LOCK_WANTED, awaited->window->win,
                            awaited->window->id, awaited->rank);
    }
    EFAC_LIST_FOREACH (link, &ompi_osc_efa.windows) {
        const ompi_osc_efa_window *window = EFAC_CONTAINER(link, ompi_osc_efa_window, link);
        if (!efac_list_empty(&window->waiting)) {
            describe_holders(builder, window);
        }
        if (!efac_list_empty(&window->locked)) {
            why_add_foreign_requests(builder);
        }
    }
}
