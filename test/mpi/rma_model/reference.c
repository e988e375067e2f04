/* Carries out an operation in plain C, and compares what MPI fetched with the outcome. */
#include <stdio.h>
#include <string.h>

#include "test/mpi/rma_model/model.h"

enum {
    GUARD_BYTES = 32
};

static const char *const call_names[] = {
    "put",          "get",       "accumulate", "get_accumulate", "fetch_and_op", "compare_and_swap",
    "get then put", "get twice",
};

static int element_count(const struct operation *operation)
{
    const struct layout *layout = operation->layout;
    return layout->count ? layout->elements / layout->count * operation->count : 0;
}

/* Where an element is, from the start of the buffer's bytes. */
static MPI_Aint buffer_offset(const struct buffer *buffer, int index)
{
    return GUARD_BYTES + buffer->layout->offsets[index] - buffer->layout->low;
}

void *buffer_address(const struct buffer *buffer)
{
    if (!buffer->layout) {
        return NULL;
    }
    return (void *)((uintptr_t)buffer->bytes + GUARD_BYTES - (uintptr_t)buffer->layout->low);
}

static struct buffer buffer_draw(struct model *model, const struct operation *operation)
{
    const struct record *record = &operation->patch->record;
    bool is_plain = operation->call >= CALL_FETCH_AND_OP || operation->patch->is_plain ||
                    draw_one_in(&model->own, 2);
    int depth = is_plain ? 0 : draw_between(&model->own, 1, DEPTH_MAX);
    int records = element_count(operation) / record->fields;
    struct buffer buffer;
    buffer.layout = layout_draw(&model->own, record, records, record_alignment(record), depth);
    buffer.length = (size_t)(buffer.layout->high - buffer.layout->low) + 2 * GUARD_BYTES;
    buffer.bytes = allocate_zeroed(buffer.length, 1);
    buffer.expected = allocate_zeroed(buffer.length, 1);
    draw_bytes(&model->own, buffer.bytes, buffer.length);
    buffer_expect_as_is(&buffer);
    return buffer;
}

void buffer_expect_as_is(const struct buffer *buffer)
{
    memcpy(buffer->expected, buffer->bytes, buffer->length);
}

void buffer_free(struct buffer *buffer)
{
    layout_release(buffer->layout);
    free(buffer->bytes);
    free(buffer->expected);
}

static uint64_t ticket_hash(const struct element *element, int index, const uint8_t *value)
{
    uint64_t words[EXTENT_MAX / sizeof(uint64_t)] = {0};
    uint64_t hash = (uint64_t)index;
    element_copy(element, (uint8_t *)words, value);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        hash = scramble(hash + 1) ^ words[i];
    }
    return scramble(hash);
}

static void update_element(const struct operation *operation, const struct element *element,
                           uint8_t *target, const uint8_t *operand)
{
    switch (operation->call) {
    case CALL_PUT:
        element_copy(element, target, operand);
        break;
    case CALL_COMPARE_AND_SWAP:
        if (memcmp(target, operation->compare, (size_t)element->value_size) == 0) {
            element_copy(element, target, operand);
        }
        break;
    case CALL_GET:
    case CALL_GET_TWICE:
        break;
    default:
        element_reduce(element, operation->reduction, target, operand);
    }
}

static void apply_to_element(struct model *model, struct operation *operation, int index)
{
    const struct element *element = record_element(&operation->patch->record, index);
    const struct buffer *source = &operation->source;
    const struct buffer *result = &operation->result;
    uint8_t *target = model->memory[operation->patch->target].reference + operation->offset +
                      operation->layout->offsets[index];
    uint8_t operand[EXTENT_MAX] = {1};
    if (operation->reduction != REDUCE_NO_OP && operation->call != CALL_GET_THEN_PUT) {
        element_draw_operand(element, &operation->values, operation->reduction, target, operand);
    }
    if (source->layout) {
        element_copy(element, source->bytes + buffer_offset(source, index), operand);
        element_copy(element, source->expected + buffer_offset(source, index), operand);
    }
    if (result->layout) {
        element_copy(element, result->expected + buffer_offset(result, index), target);
    }
    if (operation->outcome == OUTCOME_TICKET) {
        model->tickets_expected += ticket_hash(element, index, target);
    }
    update_element(operation, element, target, operand);
}

/* With RMA_MODEL_TRACE=1, for finding the operation behind a wrong byte. */
static void trace_operation(const struct operation *operation)
{
    const struct layout *layout = operation->layout;
    fprintf(stderr, "%d to %d: %s, %s, %d of %s, count %d, bytes %td to %td\n", operation->origin,
            operation->patch->target, call_names[operation->call],
            reduction_name(operation->reduction), element_count(operation),
            operation->patch->record.field[0]->name, operation->count,
            operation->offset + layout->low, operation->offset + layout->high);
}

void reference_apply(struct model *model, struct operation *operation)
{
    if (model->traces) {
        trace_operation(operation);
    }
    if (operation->origin == model->rank) {
        if (operation->reduction != REDUCE_NO_OP) {
            operation->source = buffer_draw(model, operation);
        }
        if (operation->call != CALL_PUT && operation->call != CALL_ACCUMULATE) {
            operation->result = buffer_draw(model, operation);
        }
        model->calls += element_count(operation) > 0;
    }
    for (int i = 0, count = element_count(operation); i < count; i++) {
        apply_to_element(model, operation, i);
    }
}

static void check_buffer(const struct operation *operation, const struct buffer *buffer,
                         const char *name)
{
    if (!buffer->layout || memcmp(buffer->bytes, buffer->expected, buffer->length) == 0) {
        return;
    }
    for (size_t i = 0; i < buffer->length; i++) {
        CHECK_THAT(buffer->bytes[i] == buffer->expected[i],
                   "%s, %s, %d of %s, %d to %d at byte %td: %s byte %td is 0x%02x, expected 0x%02x",
                   call_names[operation->call], reduction_name(operation->reduction),
                   element_count(operation), operation->patch->record.field[0]->name,
                   operation->origin, operation->patch->target,
                   operation->offset + operation->layout->low, name, (ptrdiff_t)i - GUARD_BYTES,
                   buffer->bytes[i], buffer->expected[i]);
    }
}

void reference_check_result(struct model *model, struct operation *operation)
{
    const struct buffer *result = &operation->result;
    const struct element *element = operation->patch->record.field[0];
    for (int i = 0; result->layout && operation->patch->is_array && i < result->layout->elements;
         i++) {
        uint8_t *value = result->bytes + buffer_offset(result, i);
        element_normalise(element, value);
        if (operation->outcome == OUTCOME_TICKET) {
            model->tickets_fetched += ticket_hash(element, i, value);
        }
        if (operation->outcome != OUTCOME_EXACT) {
            element_copy(element, result->expected + buffer_offset(result, i), value);
        }
    }
    check_buffer(operation, &operation->source, "origin");
    check_buffer(operation, result, "result");
}

void reference_check_tickets(const struct model *model)
{
    uint64_t fetched[RANKS_MAX];
    uint64_t sum = 0;
    MPI_Allgather(&model->tickets_fetched, 1, MPI_UINT64_T, fetched, 1, MPI_UINT64_T, model->comm);
    for (int rank = 0; rank < model->size; rank++) {
        sum += fetched[rank];
    }
    CHECK_THAT(sum == model->tickets_expected,
               "contended operations fetched values that no order of them gives");
}
