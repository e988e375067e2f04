/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs the queued callbacks, and handles the writedata that has arrived. */
#include "opal/mca/btl/efa/btl_efa.h"

#include "opal/runtime/opal_progress.h"

#define CALLBACKS_PER_CALL 256
#define EVENTS_PER_READ 32

static efac_list due = {&due, &due};
static atomic_bool any_due; /* so that an idle call takes no lock */
static _Atomic uint64_t notified_bytes;
static _Atomic uint64_t notified_puts;

void opal_btl_efa_defer(opal_btl_efa_deferred *deferred)
{
    OPAL_THREAD_LOCK(&opal_btl_efa_lock);
    efac_list_append(&due, &deferred->link);
    atomic_store_explicit(&any_due, true, memory_order_relaxed);
    OPAL_THREAD_UNLOCK(&opal_btl_efa_lock);
}

void opal_btl_efa_drop_deferred(void)
{
    efac_list_init(&due);
    atomic_store_explicit(&any_due, false, memory_order_relaxed);
}

static opal_btl_efa_deferred *take_due(void)
{
    if (!atomic_load_explicit(&any_due, memory_order_relaxed)) {
        return NULL;
    }
    OPAL_THREAD_LOCK(&opal_btl_efa_lock);
    efac_list *link = efac_list_empty(&due) ? NULL : efac_list_pop(&due);
    atomic_store_explicit(&any_due, !efac_list_empty(&due), memory_order_relaxed);
    OPAL_THREAD_UNLOCK(&opal_btl_efa_lock);
    return link ? EFAC_CONTAINER(link, opal_btl_efa_deferred, link) : NULL;
}

int opal_btl_efa_progress(void)
{
    int count = 0;
    opal_btl_efa_deferred *deferred;
    for (; count < CALLBACKS_PER_CALL && opal_common_efa_endpoint && (deferred = take_due());
         count++) {
        deferred->run(deferred);
    }
    return count;
}

void opal_btl_efa_count_notified(size_t bytes, unsigned puts)
{
    atomic_fetch_add(&notified_puts, puts);
    atomic_fetch_add(&notified_bytes, bytes);
}

static void handle_writedata(const efac_event *event, fi_addr_t source)
{
    uint32_t kind = event->data & OPAL_BTL_EFA_KIND_MASK;
    if (kind == OPAL_BTL_EFA_KIND_FRAGMENT) {
        opal_btl_efa_fragment_landed(event, source);
    } else if (kind != OPAL_BTL_EFA_KIND_NOTICE) {
        opal_btl_efa_count_notified(event->length, 1);
    } else if (opal_btl_efa_for_windows.noticed) {
        opal_btl_efa_for_windows.noticed((uint32_t)event->data & ~OPAL_BTL_EFA_KIND_MASK);
    }
}

/* Asks for the sources only if fragments may come, since each costs an address translation. */
void opal_btl_efa_read_events(void)
{
    bool wants_sources = opal_btl_efa_module.btl_flags & MCA_BTL_FLAGS_SEND;
    efac_event events[EVENTS_PER_READ];
    fi_addr_t sources[EVENTS_PER_READ];
    ssize_t count;
    while ((count = efac_events_read_from(opal_common_efa_endpoint, events, EVENTS_PER_READ,
                                          wants_sources ? sources : NULL)) > 0) {
        for (ssize_t i = 0; i < count; i++) {
            handle_writedata(&events[i], wants_sources ? sources[i] : FI_ADDR_NOTAVAIL);
        }
    }
}

/* Reading the counter makes progress, so that a target can wait by reading it in a loop. */
static int read_notified(const mca_base_pvar_t *variable, void *value, IGNORED void *object)
{
    if (opal_common_efa_endpoint) {
        opal_progress();
    }
    *(unsigned long long *)value = atomic_load((_Atomic uint64_t *)variable->ctx);
    return OPAL_SUCCESS;
}

void opal_btl_efa_register_notify_counters(const mca_base_component_t *component)
{
    opal_common_efa_register_counter(component, "notified_bytes",
                                     "Bytes that puts with btl_efa_put_notify have written here",
                                     read_notified, (void *)&notified_bytes);
    opal_common_efa_register_counter(component, "notified_puts",
                                     "Puts with btl_efa_put_notify that have arrived here",
                                     read_notified, (void *)&notified_puts);
}
