/* SPDX-License-Identifier: BSD-3-Clause */
/* The origin's side of operations that go as messages. Each fragment is an ACCESS of its own. */
#include "ompi/mca/osc/efa/osc_efa.h"

/* Limits on the cost of unanswered requests. The first holds however busy other peers are. */
#define COST_ALWAYS_ALLOWED (16 * EFAC_KIB)
#define COST_MAX_WITHOUT_LOCK (64 * EFAC_KIB) /* the target must keep these */
#define COST_MAX_IN_NODE (128 * EFAC_KIB)
#define COST_MAX (512 * EFAC_KIB) /* what the wire carries in a round trip */
#define COST_MAX_OF_ALL_PEERS (8 * EFAC_MIB)

/* A large layout may take only the first few slots. */
#define SMALL_LAYOUT_NODES 1024
#define SLOTS_FOR_LARGE_LAYOUTS 4

#define FRAGMENT_OVERHEAD \
    (sizeof(ompi_osc_efa_header) + sizeof(ompi_osc_efa_access) + sizeof(uint64_t))

/* A fragment whose DATA is still to come. */
typedef struct fetch {
    efac_list link;
    ompi_osc_efa_buffer result;
    uint64_t position;
    size_t size;
    ompi_osc_efa_request_t *request;
    bool is_last;
} fetch;

/* ---- Layouts ---- */

static void describe(ompi_osc_efa_peer *peer, unsigned slot, const ompi_osc_efa_layout *layout)
{
    size_t most =
        (peer->route.message_max - sizeof(ompi_osc_efa_header) - sizeof(ompi_osc_efa_layout_part)) /
        sizeof(ompi_osc_efa_node);
    for (size_t first = 0; first < layout->count; first += most) {
        size_t size = efac_min(most, layout->count - first) * sizeof(ompi_osc_efa_node);
        ompi_osc_efa_layout_part part = {(uint32_t)first, (uint32_t)layout->count};
        uint8_t *to = ompi_osc_efa_begin(peer, OMPI_OSC_EFA_LAYOUT, slot, sizeof part + size, true);
        memcpy(to, &part, sizeof part);
        memcpy(to + sizeof part, layout->nodes + first, size);
        ompi_osc_efa_commit();
    }
    ompi_osc_efa.counters->osc_datatypes++;
}

static unsigned choose_slot(ompi_osc_efa_origin *origin, const ompi_osc_efa_layout *layout)
{
    unsigned slots =
        layout->count > SMALL_LAYOUT_NODES ? SLOTS_FOR_LARGE_LAYOUTS : OMPI_OSC_EFA_LAYOUT_SLOTS;
    for (unsigned slot = slots; slot-- > 0;) {
        if (!origin->layouts[slot]) {
            return slot;
        }
    }
    return origin->layouts_replaced++ % slots;
}

/* Compares layouts and not datatypes, since some programs make the same type anew for each call. */
static uint8_t slot_of(ompi_osc_efa_peer *peer, ompi_osc_efa_layout *layout)
{
    ompi_osc_efa_origin *origin = &peer->origin;
    if (!origin->layouts) {
        origin->layouts = efac_alloc_zeroed(OMPI_OSC_EFA_LAYOUT_SLOTS * sizeof(void *));
    }
    unsigned slot = 0;
    while (
        slot < OMPI_OSC_EFA_LAYOUT_SLOTS &&
        !(origin->layouts[slot] && ompi_osc_efa_layouts_are_equal(origin->layouts[slot], layout))) {
        slot++;
    }
    if (slot == OMPI_OSC_EFA_LAYOUT_SLOTS) {
        slot = choose_slot(origin, layout);
        describe(peer, slot, layout);
    }
    ompi_osc_efa_layout *before = origin->layouts[slot];
    origin->layouts[slot] =
        ompi_osc_efa_layout_hold(layout); /* so that later fragments compare pointers */
    ompi_osc_efa_layout_drop(before);
    return (uint8_t)slot;
}

/* ---- Sending ---- */

static bool has_room(const ompi_osc_efa_peer *peer, IGNORED uint64_t argument)
{
    uint64_t cost = peer->origin.sent - peer->origin.answered;
    size_t most = !ompi_osc_efa_is_answered(peer, peer->origin.lock_mark) ? COST_MAX_WITHOUT_LOCK
                  : peer->route.is_shm                                    ? COST_MAX_IN_NODE
                                                                          : COST_MAX;
    return cost < COST_ALWAYS_ALLOWED ||
           (cost < most && ompi_osc_efa.unanswered < COST_MAX_OF_ALL_PEERS);
}

static void expect_data(ompi_osc_efa_peer *peer, const ompi_osc_efa_operation *operation,
                        size_t position, size_t size)
{
    if (operation->request && !*operation->request) {
        *operation->request = ompi_osc_efa_request_new(peer->window->win);
    }
    fetch *pending = efac_alloc_zeroed(sizeof *pending);
    *pending = (fetch){
        .result = {operation->result.base, ompi_osc_efa_layout_hold(operation->result.layout)},
        .position = position,
        .size = size,
        .request = operation->request ? *operation->request : NULL,
        .is_last = position + size == operation->size};
    efac_list_append(&peer->origin.fetches, &pending->link);
    ompi_osc_efa_add_cost(peer, ompi_osc_efa_fetch_cost(size));
    peer->origin.fetch_mark = peer->origin.sent;
}

static unsigned flags_of(const ompi_osc_efa_operation *operation, bool is_last)
{
    if (operation->fetches) {
        return OMPI_OSC_EFA_FETCHES;
    }
    return ompi_osc_efa_is_notified(operation)
               ? OMPI_OSC_EFA_NOTIFIES | (is_last ? OMPI_OSC_EFA_LAST_FRAGMENT : 0)
               : 0;
}

/*
 * It waits to share a packet behind an unanswered operation, or for the UNLOCK that may follow its
 * LOCK. So any other lone operation leaves at once.
 */
static bool may_hold(const ompi_osc_efa_peer *peer, unsigned flags, size_t size)
{
    const ompi_osc_efa_origin *origin = &peer->origin;
    uint64_t mark =
        efac_max(origin->operation_mark, peer->window->lock_all ? 0 : origin->lock_mark);
    return !ompi_osc_efa_is_answered(peer, mark) && !(flags & OMPI_OSC_EFA_NOTIFIES) &&
           size < peer->route.message_max / 2U;
}

static void send_fragment(ompi_osc_efa_peer *peer, const ompi_osc_efa_operation *operation,
                          uint64_t position, size_t size)
{
    ompi_osc_efa_layout *layout = operation->target.layout;
    ompi_osc_efa_access access = {
        .offset = operation->target.base + (layout ? 0 : position),
        .size = (uint32_t)size,
        .op = position < operation->operand_size ? operation->op : OMPI_OSC_EFA_NO_OP,
        .element = operation->element,
        .layout = layout ? slot_of(peer, layout) : OMPI_OSC_EFA_CONTIGUOUS};
    size_t fixed = sizeof access + (layout ? sizeof position : 0);
    size_t body = fixed + ompi_osc_efa_operand_size(&access);
    unsigned flags = flags_of(operation, position + size == operation->size);
    uint8_t *to =
        ompi_osc_efa_begin(peer, OMPI_OSC_EFA_ACCESS, flags, body, may_hold(peer, flags, body));
    memcpy(to, &access, sizeof access);
    if (layout) {
        memcpy(to + sizeof access, &position, sizeof position);
    }
    if (access.op != OMPI_OSC_EFA_NO_OP) {
        ompi_osc_efa_gather(to + fixed, operation->operand, position, size, NULL);
    }
    if (access.op == OMPI_OSC_EFA_COMPARE_SWAP) {
        memcpy(to + fixed + size, operation->expected, size);
    }
    ompi_osc_efa_commit();
    if (operation->fetches) {
        expect_data(peer, operation, position, size);
    }
    peer->origin.operation_mark = peer->origin.sent;
}

static size_t fragment_size(const ompi_osc_efa_peer *peer, const ompi_osc_efa_operation *operation,
                            size_t position)
{
    size_t end = position < operation->operand_size ? operation->operand_size : operation->size;
    size_t most = peer->route.message_max - FRAGMENT_OVERHEAD;
    return end - position <= most ? end - position : most - most % operation->element_size;
}

int ompi_osc_efa_send_operation(ompi_osc_efa_peer *peer, const ompi_osc_efa_operation *operation)
{
    ompi_osc_efa.counters->osc_messages++;
    for (size_t position = 0, size; position < operation->size; position += size) {
        if (EFAC_UNLIKELY(!has_room(peer, 0))) {
            ompi_osc_efa_await(peer, has_room, 0);
        }
        if (EFAC_UNLIKELY(peer->is_lost)) {
            if (operation->request && *operation->request) {
                OBJ_RELEASE(*operation->request); /* only its last fragment would complete it */
                *operation->request = NULL;
            }
            return OMPI_OSC_EFA_ERR_LOST;
        }
        size = fragment_size(peer, operation, position);
        send_fragment(peer, operation, position, size);
    }
    return MPI_SUCCESS;
}

/* ---- Answers ---- */

bool ompi_osc_efa_handle_ack(ompi_osc_efa_peer *peer, unsigned flags, ompi_osc_efa_body body)
{
    ompi_osc_efa_origin *origin = &peer->origin;
    uint64_t served;
    if (!ompi_osc_efa_take(&body, &served, sizeof served) || served < origin->answered ||
        served > origin->sent) {
        return false;
    }
    ompi_osc_efa.unanswered -= served - origin->answered;
    origin->answered = served;
    if (flags & OMPI_OSC_EFA_REFUSED) {
        origin->error = MPI_ERR_RMA_RANGE;
    }
    return true;
}

static void end_fetch(ompi_osc_efa_peer *peer, int status)
{
    fetch *done = EFAC_CONTAINER(efac_list_pop(&peer->origin.fetches), fetch, link);
    if (!done->request) {
        peer->origin.error = ompi_osc_efa_worse(peer->origin.error, status);
    } else if (done->is_last) {
        ompi_osc_efa_request_finish(done->request, status);
    } else {
        done->request->deferred.status = ompi_osc_efa_worse(done->request->deferred.status, status);
    }
    ompi_osc_efa_layout_drop(done->result.layout);
    free(done);
}

bool ompi_osc_efa_handle_data(ompi_osc_efa_peer *peer, unsigned flags, ompi_osc_efa_body body)
{
    efac_list *fetches = &peer->origin.fetches;
    const fetch *first =
        efac_list_empty(fetches) ? NULL : EFAC_CONTAINER(fetches->next, fetch, link);
    if (!first || body.size != (flags & OMPI_OSC_EFA_REFUSED ? 0 : first->size)) {
        return false;
    }
    ompi_osc_efa_scatter(first->result, body.bytes, first->position, body.size, NULL);
    end_fetch(peer, flags & OMPI_OSC_EFA_REFUSED ? MPI_ERR_RMA_RANGE : MPI_SUCCESS);
    return true;
}

void ompi_osc_efa_fail_fetches(ompi_osc_efa_peer *peer)
{
    while (!efac_list_empty(&peer->origin.fetches)) {
        end_fetch(peer, OMPI_OSC_EFA_ERR_LOST);
    }
}
