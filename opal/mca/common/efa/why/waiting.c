/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Works out what this rank's call waits for. A request is known to be awaited if it lies on the
 * call's stack, or if Open MPI has hung a wait object on it. Failing that it is inferred from the
 * call, and a proof must then allow for every pending request.
 */
#include "opal/mca/common/efa/why/builder.h"

#include "opal/mca/common/efa/common_efa_internal.h"
#include "opal/mca/common/efa/why/tripwire.h"

#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/io/base/base.h"

#define UNRECEIVED_LOOKED_AT_MAX 4096
#define FILE_HANDLES_LOOKED_AT 256

static bool is_one_of(const why_builder *builder, const char *const *prefixes)
{
    for (; builder->call && *prefixes; prefixes++) {
        if (strncmp(builder->call->name, *prefixes, strlen(*prefixes)) == 0) {
            return true;
        }
    }
    return false;
}

#define CALL_BEGINS(builder, ...) is_one_of(builder, (const char *const[]){__VA_ARGS__, NULL})

/* ---- Requests ---- */

typedef bool request_test(const why_builder *builder, const efac_request *request);

static const ompi_request_t *outer_request(const efac_request *request)
{
    return opal_common_efa_why.request_of ? opal_common_efa_why.request_of(request) : NULL;
}

static bool is_known_to_be_awaited(const why_builder *builder, const efac_request *request)
{
    const why_call *call = builder->call;
    if (call && (uintptr_t)request >= call->stack_start && (uintptr_t)request < call->stack_end) {
        return true;
    }
    const ompi_request_t *outer = outer_request(request);
    const volatile void *state =
        outer ? __atomic_load_n(&outer->req_complete, __ATOMIC_RELAXED) : REQUEST_PENDING;
    return state != REQUEST_PENDING && state != REQUEST_COMPLETED;
}

static bool is_in_a_register(const why_builder *builder, const efac_request *request)
{
    uintptr_t outer = (uintptr_t)outer_request(request);
    bool found = false;
    for (size_t i = 0; outer && i < WHY_REGISTERS_MAX; i++) {
        found |= builder->call->registers[i] == outer;
    }
    return found;
}

static bool is_send(IGNORED const why_builder *builder, const efac_request *request)
{
    return !request->awaits_match;
}

static bool is_any(IGNORED const why_builder *builder, IGNORED const efac_request *request)
{
    return true;
}

static bool is_of_collective(IGNORED const why_builder *builder, const efac_request *request)
{
    return request->envelope.tag < EFAC_ANY_TAG;
}

static bool is_of_blocking_collective(const why_builder *builder, const efac_request *request)
{
    return is_of_collective(builder, request) &&
           request->envelope.tag > MCA_COLL_BASE_TAG_NONBLOCKING_BASE;
}

/* One pass over the pending requests, which adds those that pass the test. */
typedef struct request_pass {
    why_builder *builder;
    request_test *test;
    bool awaits;
    request_test *added_before; /* or NULL */
} request_pass;

static void add_request(const request_pass *pass, const efac_request *request, uint64_t peer)
{
    why_builder *builder = pass->builder;
    uint32_t context = request->envelope.context;
    bool is_btls = context == OPAL_COMMON_EFA_NULL_CONTEXT && !is_of_collective(builder, request);
    if (is_btls || !pass->test(builder, request) ||
        (pass->added_before && pass->added_before(builder, request))) {
        return;
    }
    why_item item = peer == EFAC_NO_NAME
                        ? why_item_from(builder, WHY_RECEIVE, request->envelope, request->size)
                        : why_item_to(builder, peer, request);
    if (pass->awaits) {
        why_await(builder, item, context);
    } else {
        why_need_peer(builder, &item, context);
        why_add_item(builder, item);
    }
}

static void add_receive(void *pass, const efac_request *receive)
{
    add_request(pass, receive, EFAC_NO_NAME);
}

static void add_send(void *pass, uint64_t peer, const efac_request *send)
{
    add_request(pass, send, peer);
}

static void add_requests(request_pass pass)
{
    efac_inspect(opal_common_efa_endpoint,
                 &(efac_inspector){.posted = add_receive, .unfinished_send = add_send}, &pass);
}

static bool await_if(why_builder *builder, request_test *test)
{
    add_requests((request_pass){builder, test, true, NULL});
    return builder->awaited > 0;
}

/*
 * These run nonblocking collectives, and may wait for the launcher too. Each success changes the
 * table of communicators, which shows that the call has ended; but some may make none.
 */
static bool makes_communicator(why_builder *builder)
{
    bool may_make_none = CALL_BEGINS(builder, "MPI_Comm_split", "MPI_Comm_create");
    builder->is_unprovable |= may_make_none;
    builder->needs_all =
        may_make_none ||
        CALL_BEGINS(builder, "MPI_Comm_dup", "MPI_Cart_", "MPI_Graph_", "MPI_Dist_graph_",
                    "MPI_Intercomm_", "MPI_Win_allocate", "MPI_Win_create", "MPI_File_open");
    return builder->needs_all;
}

/* Returns the test that the requests passed, or NULL if the call seems to wait for none of them. */
static request_test *await_inferred(why_builder *builder)
{
    const why_call *call = builder->call;
    bool waits = call->waits_for_one || CALL_BEGINS(builder, "MPI_Wait");
    if (call->waits_for_one && await_if(builder, is_in_a_register)) {
        return is_in_a_register;
    }
    if (call->detaches_buffer && await_if(builder, is_send)) {
        return is_send;
    }
    if ((waits || makes_communicator(builder)) && await_if(builder, is_of_collective)) {
        return is_of_collective;
    }
    bool tests = CALL_BEGINS(builder, "MPI_Test", "MPI_Request_get_status");
    builder->snapshot->is_guess = (waits || tests) && await_if(builder, is_any);
    return builder->snapshot->is_guess ? is_any : NULL;
}

/* Returns the test for the requests that it has added, or NULL if nothing is known for certain. */
static request_test *await_known(why_builder *builder)
{
    await_if(builder, is_known_to_be_awaited);
    for (unsigned source = 0; source < WHY_SOURCES; source++) {
        why_describer *describe = opal_common_efa_why.describe[source];
        if (describe) {
            describe(builder);
        }
    }
    if (builder->awaited > 0) {
        return is_known_to_be_awaited;
    }
    return builder->call && await_if(builder, is_of_blocking_collective) ? is_of_blocking_collective
                                                                         : NULL;
}

/*
 * Returns whether the call cannot end while its awaited requests are pending, whatever else it was
 * given. A collective in the background forwards messages, so its peers may free other ranks.
 */
static bool add_waits(why_builder *builder)
{
    request_test *known = await_known(builder);
    request_test *inferred = known || !builder->call ? NULL : await_inferred(builder);
    bool takes_any = CALL_BEGINS(builder, "MPI_Waitany", "MPI_Waitsome");
    if (inferred) {
        add_requests((request_pass){builder, is_any, false, inferred});
    } else {
        add_requests((request_pass){builder, is_of_collective, takes_any, known});
    }
    return !takes_any &&
           !(inferred && (builder->call->waits_for_one || CALL_BEGINS(builder, "MPI_Wait")));
}

/* ---- Unreceived messages and hindrances ---- */

static bool resembles_a_wait(const why_snapshot *snapshot, const why_item *message)
{
    WHY_FOREACH_ITEM (item, snapshot) {
        if (item->is_awaited && (item->peer == message->peer || item->detail == message->detail)) {
            return true;
        }
    }
    return false;
}

static bool add_unreceived(why_builder *builder, efac_envelope envelope, size_t size,
                           bool resembling)
{
    why_item item = why_item_from(builder, WHY_UNRECEIVED, envelope, size);
    if (envelope.context != OPAL_COMMON_EFA_NULL_CONTEXT &&
        resembles_a_wait(builder->snapshot, &item) == resembling) {
        builder->snapshot->omitted_unreceived += !why_add_item(builder, item);
    }
    return ++builder->unreceived < UNRECEIVED_LOOKED_AT_MAX;
}

static bool add_if_resembling(void *builder, efac_envelope envelope, size_t size)
{
    return add_unreceived(builder, envelope, size, true);
}

static bool add_unless_resembling(void *builder, efac_envelope envelope, size_t size)
{
    return add_unreceived(builder, envelope, size, false);
}

static void add_hindrance(void *builder, uint64_t peer, efac_hindrance hindrance)
{
    why_add_item(builder, (why_item){.kind = WHY_HINDRANCE,
                                     .peer = why_world_rank(peer),
                                     .detail = (int32_t)hindrance});
}

/* Messages that may be a mistaken form of an awaited one get their places first. */
static void add_evidence(why_builder *builder)
{
    efac_inspect(opal_common_efa_endpoint,
                 &(efac_inspector){.unexpected = add_if_resembling, .hindered = add_hindrance},
                 builder);
    builder->unreceived = 0;
    efac_inspect(opal_common_efa_endpoint, &(efac_inspector){.unexpected = add_unless_resembling},
                 builder);
}

/* ---- The state ---- */

static bool has_open_file(void)
{
    bool has_any = false;
    for (int handle = 1; handle < FILE_HANDLES_LOOKED_AT && !has_any &&
                         mca_base_framework_is_open(&ompi_io_base_framework);
         handle++) {
        has_any = opal_common_efa_has_file(handle);
    }
    return has_any;
}

static bool only_polls(const why_builder *builder)
{
    return CALL_BEGINS(builder, "MPI_Test", "MPI_Iprobe", "MPI_Improbe", "MPI_Request_get_status",
                       "MPI_Parrived", "MPI_Win_test", "MPI_Win_sync") ||
           (builder->awaited == 0 && CALL_BEGINS(builder, "MPI_Win_flush"));
}

/* Under pml/ob1 the requests are not ours to see. */
static bool is_blocked(const why_builder *builder, bool knows_all_requests)
{
    const why_snapshot *snapshot = builder->snapshot;
    return snapshot->state == WHY_WAITING && snapshot->call[0] && !snapshot->has_threads &&
           !snapshot->is_guess && (builder->awaited > 0 || snapshot->is_finalizing) &&
           !builder->is_unprovable && opal_common_efa_selected_role() == OPAL_COMMON_EFA_AS_MTL &&
           (knows_all_requests || !(builder->has_foreign_requests || has_open_file())) &&
           efac_is_settled(opal_common_efa_endpoint);
}

why_snapshot *why_take_snapshot(const why_call *call)
{
    why_builder builder;
    why_builder_begin(&builder, call);
    why_snapshot *snapshot = builder.snapshot;
    snapshot->activity = efac_activity(opal_common_efa_endpoint) + why_trip_count() +
                         opal_common_efa_communicator_changes();
    bool knows_all_requests = add_waits(&builder);
    add_evidence(&builder);
    snapshot->state = !call ? WHY_COMPUTING : only_polls(&builder) ? WHY_POLLING : WHY_WAITING;
    snapshot->has_threads = opal_common_efa_is_thread_multiple();
    if (call && !snapshot->has_threads) {
        why_set_tripwire();
    }
    snapshot->is_finalizing = CALL_BEGINS(&builder, "MPI_Finalize") && builder.awaited == 0 &&
                              ompi_mpi_state == OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT;
    snapshot->is_blocked = is_blocked(&builder, knows_all_requests);
    return why_builder_end(&builder);
}
