/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends pml/ob1's large fragments by RDMA write into landing slots at the receiver. A sender asks
 * once for slots, and the receiver lends a few to each of the first that ask. A permit allows one
 * write to one slot, and is renewed when that fragment is delivered. Without slots, packets are
 * used.
 */
#include "opal/mca/btl/efa/btl_efa.h"

#define SLOTS 64
#define SLOT_SHIFT 16
#define TAG_SHIFT 22

typedef struct permit_request {
    opal_process_name_t name;
    int32_t holder;
} permit_request;

typedef struct slot {
    opal_btl_efa_deferred deferred;
    fi_addr_t owner;
    int32_t holder;
    uint16_t serial;
    bool open; /* the owner holds a permit for it */
    mca_btl_base_tag_t tag;
    size_t size;
} slot;

static slot slots[SLOTS];
static unsigned slots_lent;
static uint8_t *area;
static efac_key area_key;

static uint8_t *bytes_of(const slot *which)
{
    return area + (which - slots) * OPAL_BTL_EFA_FRAGMENT_MAX;
}

static void send_permit(slot *lent)
{
    OPAL_THREAD_LOCK(&opal_btl_efa_lock);
    lent->open = true;
    uint32_t data =
        OPAL_BTL_EFA_KIND_FRAGMENT | (uint32_t)(lent - slots) << SLOT_SHIFT | ++lent->serial;
    OPAL_THREAD_UNLOCK(&opal_btl_efa_lock);
    opal_btl_efa_permit permit = {area_key, (uintptr_t)bytes_of(lent), data, lent->holder};
    opal_btl_efa_send_control(lent->owner, OPAL_BTL_EFA_TAG_PERMIT, &permit, sizeof permit);
}

static void deliver_slot(opal_btl_efa_deferred *deferred)
{
    slot *full = EFAC_CONTAINER(deferred, slot, deferred);
    opal_btl_efa_deliver(full->tag, bytes_of(full), full->size);
    send_permit(full);
}

static bool have_area(void)
{
    size_t size = SLOTS * OPAL_BTL_EFA_FRAGMENT_MAX;
    if (!area) {
        area = malloc(size);
        if (area && efac_register(opal_common_efa_endpoint, area, size, EFAC_REMOTE_WRITE,
                                  &area_key) != 0) {
            opal_btl_efa_landing_close();
        }
    }
    return area;
}

static slot *lend_slot(fi_addr_t owner, int32_t holder)
{
    OPAL_THREAD_LOCK(&opal_btl_efa_lock);
    slot *lent = slots_lent < SLOTS && have_area() ? &slots[slots_lent++] : NULL;
    if (lent) {
        *lent = (slot){.deferred.run = deliver_slot, .owner = owner, .holder = holder};
    }
    OPAL_THREAD_UNLOCK(&opal_btl_efa_lock);
    return lent;
}

void opal_btl_efa_grant_permits(const void *body, size_t size)
{
    permit_request request;
    if (size != sizeof request) {
        return;
    }
    memcpy(&request, body, size);
    fi_addr_t owner = opal_common_efa_address_of(request.name);
    slot *lent;
    for (int i = 0; i < OPAL_BTL_EFA_LANDINGS_PER_PEER && (lent = lend_slot(owner, request.holder));
         i++) {
        send_permit(lent);
    }
}

static void use_permit(const opal_btl_efa_peer *peer, const opal_btl_efa_large_send *send,
                       const opal_btl_efa_permit *permit)
{
    efac_rma *writedata = send->writedata;
    writedata->address = permit->address;
    writedata->key = permit->key;
    writedata->data = permit->data | (uint32_t)send->tag << TAG_SHIFT;
    int status = efac_rma_start(opal_common_efa_endpoint, peer->address, writedata);
    if (status != 0) {
        writedata->request.status = status;
        writedata->request.complete(&writedata->request);
    }
}

void opal_btl_efa_take_permit(const void *body, size_t size)
{
    opal_btl_efa_permit permit = {.holder = -1};
    memcpy(&permit, body, size == sizeof permit ? size : 0);
    opal_btl_efa_peer *peer = opal_btl_efa_peer_numbered(permit.holder);
    if (!peer) {
        return;
    }
    OPAL_THREAD_LOCK(&opal_btl_efa_lock);
    peer->has_had_permit = true;
    efac_list *waiting =
        efac_list_empty(&peer->awaiting_permits) ? NULL : efac_list_pop(&peer->awaiting_permits);
    if (!waiting && peer->permit_count < OPAL_BTL_EFA_LANDINGS_PER_PEER) {
        peer->permits[peer->permit_count++] = permit;
    }
    OPAL_THREAD_UNLOCK(&opal_btl_efa_lock);
    if (waiting) {
        use_permit(peer, EFAC_CONTAINER(waiting, opal_btl_efa_large_send, link), &permit);
    }
}

bool opal_btl_efa_send_large(opal_btl_efa_peer *peer, opal_btl_efa_large_send *send)
{
    opal_btl_efa_permit permit;
    OPAL_THREAD_LOCK(&opal_btl_efa_lock);
    bool must_ask = !peer->asked_for_permits;
    bool has_slots = peer->has_had_permit;
    bool permitted = peer->permit_count > 0;
    peer->asked_for_permits = true;
    if (permitted) {
        permit = peer->permits[--peer->permit_count];
    } else if (has_slots) {
        efac_list_append(&peer->awaiting_permits, &send->link);
    }
    OPAL_THREAD_UNLOCK(&opal_btl_efa_lock);
    if (permitted) {
        use_permit(peer, send, &permit);
    } else if (must_ask) {
        permit_request request = {OPAL_PROC_MY_NAME, peer->number};
        opal_btl_efa_send_control(peer->address, OPAL_BTL_EFA_TAG_PERMIT_REQUEST, &request,
                                  sizeof request);
    }
    return has_slots;
}

/* Queues the fragment for delivery. Ignores a duplicate, or a write by another than the owner. */
void opal_btl_efa_fragment_landed(const efac_event *event, fi_addr_t source)
{
    slot *full = &slots[(event->data >> SLOT_SHIFT) % SLOTS];
    OPAL_THREAD_LOCK(&opal_btl_efa_lock);
    bool permitted = full->open && full->serial == (uint16_t)event->data &&
                     event->length <= OPAL_BTL_EFA_FRAGMENT_MAX &&
                     (source == full->owner || source == FI_ADDR_NOTAVAIL);
    if (permitted) {
        full->open = false;
        full->tag = (mca_btl_base_tag_t)(event->data >> TAG_SHIFT);
        full->size = event->length;
    }
    OPAL_THREAD_UNLOCK(&opal_btl_efa_lock);
    if (permitted) {
        opal_btl_efa_defer(&full->deferred);
    }
}

void opal_btl_efa_landing_close(void)
{
    free(area);
    area = NULL;
    slots_lent = 0;
    memset(slots, 0, sizeof slots);
}
