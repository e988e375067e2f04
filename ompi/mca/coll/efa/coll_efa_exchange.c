/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi/mca/coll/efa/coll_efa_exchange.h"

#include "opal/mca/common/efa/common_efa_threads.h"

#include "ompi/mca/pml/pml.h"

#include <pthread.h>

/* Below the default mtl_efa_rendezvous_size, so that a message takes one trip and no registration.
 */
#define MESSAGE_MAX (112 * EFAC_KIB)

typedef struct message {
    ompi_request_t *request;
    size_t expected; /* bytes of a receive; 0 for a send */
} message;

/* What an exchange needs while it runs. Kept for reuse, by any communicator. */
typedef struct ompi_coll_efa_workspace {
    struct ompi_coll_efa_workspace *next;
    message *messages;
    size_t count;
    size_t capacity;
    uint8_t *incoming; /* the other parts' data, until it is folded */
    size_t incoming_capacity;
} workspace;

static workspace *spares;
static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;

static void if_threaded(int (*lock_or_unlock)(pthread_mutex_t *))
{
    if (opal_using_threads()) {
        lock_or_unlock(&spares_lock);
    }
}

static workspace *take_workspace(void)
{
    if_threaded(pthread_mutex_lock);
    workspace *taken = spares;
    spares = taken ? taken->next : NULL;
    if_threaded(pthread_mutex_unlock);
    return taken ? taken : efac_alloc_zeroed(sizeof *taken);
}

static void return_workspace(workspace *used)
{
    if_threaded(pthread_mutex_lock);
    used->next = spares;
    spares = used;
    if_threaded(pthread_mutex_unlock);
}

void ompi_coll_efa_free_workspaces(void)
{
    while (spares) {
        workspace *spare = take_workspace();
        free(spare->messages);
        free(spare->incoming);
        free(spare);
    }
}

/* ---- Messages ---- */

/* `error` is one of MPI's classes, or one of Open MPI's negative codes. */
static void note_error(ompi_coll_efa_exchange *exchange, int error)
{
    int *status = &exchange->team->node.status;
    if (EFAC_UNLIKELY(error != MPI_SUCCESS) && *status == 0) {
        *status = error == MPI_ERR_TRUNCATE ? OMPI_COLL_EFA_MISMATCH : MPI_ERR_OTHER;
    }
}

static ompi_request_t **add_message(workspace *work, size_t expected)
{
    if (work->count == work->capacity) {
        work->messages =
            efac_grow(work->messages, sizeof(message), &work->capacity, work->count + 1);
    }
    work->messages[work->count] = (message){MPI_REQUEST_NULL, expected};
    return &work->messages[work->count++].request;
}

void ompi_coll_efa_post_receive(ompi_coll_efa_exchange *exchange, int rank, uint8_t *data,
                                size_t size)
{
    for (size_t done = 0; done < size; done += MESSAGE_MAX) {
        size_t part = efac_min(size - done, MESSAGE_MAX);
        note_error(exchange, MCA_PML_CALL(irecv(data + done, part, MPI_BYTE, rank,
                                                OMPI_COLL_EFA_TAG, exchange->team->comm,
                                                add_message(exchange->workspace, part))));
    }
}

void ompi_coll_efa_post_send(ompi_coll_efa_exchange *exchange, int rank, const uint8_t *data,
                             size_t size)
{
    for (size_t done = 0; done < size; done += MESSAGE_MAX) {
        size_t part = exchange->team->node.status ? 0 : efac_min(size - done, MESSAGE_MAX);
        note_error(exchange,
                   MCA_PML_CALL(isend(data + done, part, MPI_BYTE, rank, OMPI_COLL_EFA_TAG,
                                      MCA_PML_BASE_SEND_STANDARD, exchange->team->comm,
                                      add_message(exchange->workspace, 0))));
    }
}

static void check_length(ompi_coll_efa_exchange *exchange, size_t received, size_t expected)
{
    if (EFAC_LIKELY(received == expected)) {
        return;
    }
    if (received > 0 && exchange->may_shrink) {
        exchange->units = received;
    } else {
        note_error(exchange, received > 0 ? MPI_ERR_TRUNCATE : MPI_ERR_OTHER);
    }
}

/* Progress comes first: it posts any send that was held to share a packet, and reads as complete.
 */
static void await_messages(ompi_coll_efa_exchange *exchange)
{
    workspace *work = exchange->workspace;
    efac_progress(opal_common_efa_endpoint);
    for (message *each = work->messages; work->count > 0; each++, work->count--) {
        ompi_status_public_t status;
        int error = ompi_request_wait(&each->request, &status);
        opal_common_efa_take_over();
        note_error(exchange, error);
        if (error != MPI_SUCCESS) {
            ompi_request_free(&each->request);
        } else if (each->expected > 0) {
            check_length(exchange, status._ucount, each->expected);
        }
    }
}

/* ---- Rounds ---- */

static int rank_for(const ompi_coll_efa_exchange *exchange, size_t node)
{
    const ompi_coll_efa_team *team = exchange->team;
    int lane = (int)node == exchange->plan->root ? exchange->root_lane : exchange->lane;
    return team->rank_at[team->starts[node] + lane];
}

static ompi_coll_efa_span bytes_of(const ompi_coll_efa_exchange *exchange, ompi_coll_efa_span units)
{
    ompi_coll_efa_span bytes = {units.first * exchange->unit_size,
                                units.count * exchange->unit_size};
    return exchange->stripes
               ? ompi_coll_efa_part_of(bytes, exchange->stripes, (size_t)exchange->lane)
               : bytes;
}

/* Where a part's data for the folded units lies. */
static uint8_t *operand_of(const ompi_coll_efa_exchange *exchange, size_t part)
{
    ompi_coll_efa_span folded = bytes_of(exchange, exchange->round.folded);
    return part == exchange->round.own_part ? exchange->data + folded.first
                                            : exchange->workspace->incoming + part * folded.count;
}

static void receive_transfer(void *context, ompi_coll_efa_transfer transfer)
{
    ompi_coll_efa_exchange *exchange = context;
    ompi_coll_efa_span bytes = bytes_of(exchange, transfer.units);
    ompi_coll_efa_span folded = bytes_of(exchange, exchange->round.folded);
    uint8_t *to = folded.count ? operand_of(exchange, transfer.part) + (bytes.first - folded.first)
                               : exchange->data + bytes.first;
    ompi_coll_efa_post_receive(exchange, rank_for(exchange, transfer.peer), to, bytes.count);
}

static void send_transfer(void *context, ompi_coll_efa_transfer transfer)
{
    ompi_coll_efa_exchange *exchange = context;
    ompi_coll_efa_span bytes = bytes_of(exchange, transfer.units);
    ompi_coll_efa_post_send(exchange, rank_for(exchange, transfer.peer),
                            exchange->data + bytes.first, bytes.count);
}

static void post_round(ompi_coll_efa_exchange *exchange, int number)
{
    workspace *work = exchange->workspace;
    ompi_coll_efa_round *round = &exchange->round;
    *round =
        ompi_coll_efa_round_of(exchange->plan, exchange->units, exchange->team->own_node, number);
    size_t incoming = round->parts * round->folded.count * exchange->unit_size;
    if (incoming > work->incoming_capacity) {
        work->incoming = efac_grow(work->incoming, 1, &work->incoming_capacity, incoming);
    }
    ompi_coll_efa_visit_receives(round, receive_transfer, exchange);
    ompi_coll_efa_visit_sends(round, send_transfer, exchange);
}

/* Nodes that fold the same units do so in the same order. A share is folded once, so in place. */
static void fold_parts(ompi_coll_efa_exchange *exchange)
{
    const ompi_coll_efa_round *round = &exchange->round;
    size_t size = round->folded.count * exchange->unit_size;
    if (size == 0 || exchange->team->node.status) {
        return;
    }
    size_t total = exchange->plan->splits ? round->own_part : round->parts - 1;
    for (size_t part = round->parts; part-- > 0;) {
        if (part != total) {
            exchange->folder->apply(exchange->folder, operand_of(exchange, part),
                                    operand_of(exchange, total), size);
        }
    }
    if (total != round->own_part) {
        memcpy(operand_of(exchange, round->own_part), operand_of(exchange, total), size);
    }
}

void ompi_coll_efa_start_exchange(ompi_coll_efa_exchange *exchange)
{
    exchange->workspace = take_workspace();
    if (exchange->plan) {
        post_round(exchange, 0);
    }
}

void ompi_coll_efa_end_exchange(ompi_coll_efa_exchange *exchange)
{
    await_messages(exchange);
    for (int number = 1; exchange->plan; number++) {
        fold_parts(exchange);
        if (number == ompi_coll_efa_rounds(exchange->plan)) {
            break;
        }
        post_round(exchange, number);
        await_messages(exchange);
    }
    return_workspace(exchange->workspace);
}

/* ---- Preparing ---- */

ompi_coll_efa_plan ompi_coll_efa_plan_for(const ompi_coll_efa_team *team, ompi_coll_efa_goal goal,
                                          int root, size_t bytes, bool may_split)
{
    ompi_coll_efa_plan plan = {goal, team->nodes, .starts = team->starts};
    plan.root = root == MPI_PROC_NULL ? 0 : ompi_coll_efa_node_of(team, root);
    if (team->nodes > 1) {
        ompi_coll_efa_choose(&plan, bytes, may_split);
    }
    return plan;
}

ompi_coll_efa_exchange ompi_coll_efa_among_delegates(ompi_coll_efa_team *team,
                                                     const ompi_coll_efa_plan *plan, int root,
                                                     void *data, size_t units, size_t unit_size)
{
    int root_lane = root == MPI_PROC_NULL ? 0 : team->place_of[root] - team->starts[plan->root];
    return (ompi_coll_efa_exchange){team, plan, data, units, unit_size, .root_lane = root_lane};
}
