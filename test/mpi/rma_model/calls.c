/* Makes this rank's calls, and checks each at the earliest point at which MPI completes it. */
#include <string.h>

#include "test/mpi/rma_model/model.h"

enum {
    SPENT = 0x5a /* fills a buffer that MPI has finished with */
};

/* A buffer as MPI takes it. */
struct argument {
    void *address;
    int count;
    MPI_Datatype type;
};

struct arguments {
    struct argument source, result;
    int target;
    MPI_Aint displacement;
    int count;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Win window;
};

static struct argument argument_of(const struct buffer *buffer, MPI_Datatype otherwise)
{
    if (!buffer->layout) {
        return (struct argument){NULL, 0, otherwise};
    }
    return (struct argument){buffer_address(buffer), buffer->layout->count, buffer->layout->type};
}

static struct arguments arguments_of(const struct model *model, const struct operation *operation)
{
    const struct patch *patch = operation->patch;
    const struct memory *memory = &model->memory[patch->target];
    return (struct arguments){
        .source = argument_of(&operation->source, patch->record.field[0]->type),
        .result = argument_of(&operation->result, patch->record.field[0]->type),
        .target = patch->target,
        .displacement = (operation->offset - memory->zero) / memory->unit,
        .count = operation->count,
        .type = operation->layout->type,
        .op = reduction_handle(operation->reduction),
        .window = model->window,
    };
}

#define BUFFER(argument) (argument).address, (argument).count, (argument).type
#define TARGET(arguments) \
    (arguments)->target, (arguments)->displacement, (arguments)->count, (arguments)->type

static void call_with_request(enum call call, const struct arguments *a, MPI_Request *request)
{
    if (call == CALL_PUT) {
        MPI_Rput(BUFFER(a->source), TARGET(a), a->window, request);
    } else if (call == CALL_GET) {
        MPI_Rget(BUFFER(a->result), TARGET(a), a->window, request);
    } else if (call == CALL_ACCUMULATE) {
        MPI_Raccumulate(BUFFER(a->source), TARGET(a), a->op, a->window, request);
    } else {
        MPI_Rget_accumulate(BUFFER(a->source), BUFFER(a->result), TARGET(a), a->op, a->window,
                            request);
    }
}

static void get_now(const struct arguments *a)
{
    MPI_Get(BUFFER(a->result), TARGET(a), a->window);
    MPI_Win_flush(a->target, a->window);
}

/* The source holds the addends, and becomes the sums. Only the unlock completes the put. */
static void get_then_put(const struct operation *operation, const struct arguments *a)
{
    const struct element *element = operation->patch->record.field[0];
    get_now(a);
    for (ptrdiff_t i = 0; i < a->source.count; i++) {
        element_reduce(element, REDUCE_SUM, (uint8_t *)a->source.address + i * element->extent,
                       (uint8_t *)a->result.address + i * element->extent);
    }
    buffer_expect_as_is(&operation->source);
    MPI_Put(BUFFER(a->source), TARGET(a), a->window);
}

/* The first get says what the second must fetch. */
static void get_twice(const struct operation *operation, const struct arguments *a)
{
    get_now(a);
    buffer_expect_as_is(&operation->result);
    get_now(a);
}

static void call_without_request(const struct operation *operation, const struct arguments *a)
{
    switch (operation->call) {
    case CALL_PUT:
        MPI_Put(BUFFER(a->source), TARGET(a), a->window);
        break;
    case CALL_GET:
        MPI_Get(BUFFER(a->result), TARGET(a), a->window);
        break;
    case CALL_ACCUMULATE:
        MPI_Accumulate(BUFFER(a->source), TARGET(a), a->op, a->window);
        break;
    case CALL_GET_ACCUMULATE:
        MPI_Get_accumulate(BUFFER(a->source), BUFFER(a->result), TARGET(a), a->op, a->window);
        break;
    case CALL_FETCH_AND_OP:
        MPI_Fetch_and_op(a->source.address, a->result.address, a->type, a->target, a->displacement,
                         a->op, a->window);
        break;
    case CALL_COMPARE_AND_SWAP:
        MPI_Compare_and_swap(a->source.address, operation->compare, a->result.address, a->type,
                             a->target, a->displacement, a->window);
        break;
    case CALL_GET_THEN_PUT:
        get_then_put(operation, a);
        break;
    case CALL_GET_TWICE:
        get_twice(operation, a);
        break;
    }
}

/* Overwrites the buffers of a locally complete operation, to show up a late read or write. */
static void finish_operation(struct model *model, struct operation *operation)
{
    if (operation->is_complete) {
        return;
    }
    reference_check_result(model, operation);
    operation->is_complete = true;
    memset(operation->compare, SPENT, sizeof(operation->compare));
    if (operation->source.layout) {
        memset(operation->source.bytes, SPENT, operation->source.length);
    }
    if (operation->result.layout) {
        memset(operation->result.bytes, SPENT, operation->result.length);
    }
}

static void await_request(struct model *model, struct operation *operation)
{
    if (draw_one_in(&model->own, 2)) {
        MPI_Wait(&operation->request, MPI_STATUS_IGNORE);
    }
    while (operation->request != MPI_REQUEST_NULL) {
        MPI_Test(&operation->request, &(int){0}, MPI_STATUS_IGNORE);
    }
    finish_operation(model, operation);
}

static void start_operation(struct model *model, const struct round *round,
                            struct operation *operation)
{
    const struct arguments arguments = arguments_of(model, operation);
    if (operation->after_flush) {
        MPI_Win_flush(arguments.target, model->window);
    }
    if (round->is_passive && operation->call < CALL_FETCH_AND_OP && draw_one_in(&model->own, 3)) {
        call_with_request(operation->call, &arguments, &operation->request);
    } else {
        call_without_request(operation, &arguments);
    }
    if (draw_one_in(&model->own, 2)) {
        layout_free_type_early(operation->layout);
        layout_free_type_early(operation->source.layout);
        layout_free_type_early(operation->result.layout);
    }
    if (operation->request != MPI_REQUEST_NULL && draw_one_in(&model->own, 4)) {
        await_request(model, operation);
    }
}

static bool is_for(const struct operation *operation, int target)
{
    return target == ALL_TARGETS || operation->patch->target == target;
}

void calls_start(struct model *model, struct round *round, int target)
{
    for (int i = 0; i < round->operations; i++) {
        if (is_for(&round->operation[i], target)) {
            start_operation(model, round, &round->operation[i]);
        }
    }
    for (int i = round->operations - 1; i >= 0; i--) {
        struct operation *operation = &round->operation[i];
        if (operation->request != MPI_REQUEST_NULL && draw_one_in(&model->own, 4)) {
            await_request(model, operation);
        }
    }
}

void calls_check(struct model *model, struct round *round, int target)
{
    for (int i = 0; i < round->operations; i++) {
        if (is_for(&round->operation[i], target)) {
            finish_operation(model, &round->operation[i]);
        }
    }
}

/* Completes the calls at their target, sometimes after completing them locally. */
void calls_flush(struct model *model, struct round *round, int target)
{
    if (draw_one_in(&model->own, 2)) {
        if (target == ALL_TARGETS) {
            MPI_Win_flush_local_all(model->window);
        } else {
            MPI_Win_flush_local(target, model->window);
        }
        calls_check(model, round, target);
    }
    if (target == ALL_TARGETS) {
        MPI_Win_flush_all(model->window);
    } else {
        MPI_Win_flush(target, model->window);
    }
    calls_check(model, round, target);
}

static void check_left_alone(const struct buffer *buffer)
{
    CHECK_THAT(!buffer->layout || (buffer->bytes[0] == SPENT &&
                                   !memcmp(buffer->bytes, buffer->bytes + 1, buffer->length - 1)),
               "a buffer was written after its operation had completed");
}

void calls_free(struct round *round)
{
    for (int i = 0; i < round->operations; i++) {
        struct operation *operation = &round->operation[i];
        MPI_Wait(&operation->request, MPI_STATUS_IGNORE);
        check_left_alone(&operation->result);
        layout_release(operation->layout);
        buffer_free(&operation->source);
        buffer_free(&operation->result);
    }
    free(round->operation);
}
