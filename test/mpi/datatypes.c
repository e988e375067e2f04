/* Derived datatypes. pml/cm adds a lower bound to the pointer on some of its paths and not on
 * others, so every shape goes through every mode and call. */
#include "test/mpi/transfer.h"

/* Each block size divides every entry of protocol_sizes, and no packet's capacity on purpose. */
static const struct shape plain = {0};
static const struct shape above = {.name = "block above its pointer", .lower_bound = 40};
static const struct shape below = {.name = "block below its pointer", .lower_bound = -40};
static const struct shape counted_above = {
    .name = "adjacent blocks above", .lower_bound = 24, .block = 6, .counted = true};
static const struct shape strided = {.name = "vector", .block = 12, .gap = 5};
static const struct shape strided_above = {
    .name = "vector above", .lower_bound = 56, .block = 6, .gap = 1};
static const struct shape strided_below = {
    .name = "spaced blocks below", .lower_bound = -56, .block = 12, .gap = 4, .counted = true};

static void every_mode_and_size(const struct test *test, struct shape from, struct shape to)
{
    for (enum send_mode mode = 0; mode < MODE_COUNT; mode++) {
        for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
            transfer_every_way(test, &(struct transfer){mode, protocol_sizes[i], from, to, false});
        }
    }
}

static void contiguous_with_bounds(const struct test *test)
{
    every_mode_and_size(test, above, below);
    every_mode_and_size(test, below, counted_above);
    every_mode_and_size(test, counted_above, above);
}

static void strided_with_bounds(const struct test *test)
{
    every_mode_and_size(test, strided_above, strided_below);
    every_mode_and_size(test, strided_below, strided_above);
}

static void strided_at_one_end(const struct test *test)
{
    every_mode_and_size(test, strided, plain);
    every_mode_and_size(test, plain, strided);
}

static void to_self(const struct test *test)
{
    every_mode_and_size(test, above, below);
    every_mode_and_size(test, strided_above, strided_below);
    strided_at_one_end(test);
}

static void no_elements(const struct test *test)
{
    for (enum send_mode mode = 0; mode < MODE_COUNT; mode++) {
        transfer_every_way(test, &(struct transfer){mode, 0, strided_below, strided, false});
    }
}

static void message_ends_inside_a_block(const struct test *test)
{
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        size_t bytes = protocol_sizes[i] - 5;
        check_set_step("%zu bytes", bytes);
        if (test->sender) {
            send_seeded(bytes, i, test->peer, 1, MPI_COMM_WORLD);
            continue;
        }
        struct message message = message_create_shaped(2 * protocol_sizes[i], &strided_below);
        MPI_Status status;
        MPI_Recv(MESSAGE_ARGS(message), test->peer, 1, MPI_COMM_WORLD, &status);
        check_status(&status, test->peer, 1, bytes);
        message_expect(&message, bytes, i);
        message_destroy(&message);
    }
}

/* MPI lets a program free a datatype while a request still uses it. */
static void freed_while_in_use(const struct test *test)
{
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        struct message message = message_create_shaped(protocol_sizes[i], &strided_above);
        MPI_Request request;
        if (test->sender) {
            message_fill(&message, i);
            MPI_Isend(MESSAGE_ARGS(message), test->peer, 1, MPI_COMM_WORLD, &request);
        } else {
            MPI_Irecv(MESSAGE_ARGS(message), test->peer, 1, MPI_COMM_WORLD, &request);
        }
        MPI_Type_free(&message.type);
        message.type = MPI_BYTE;
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        message_expect(&message, message.bytes, i);
        message_destroy(&message);
    }
}

const struct test_case datatype_cases[] = {
    {"datatypes/contiguous-bounds", SCOPE_PAIR, contiguous_with_bounds},
    {"datatypes/strided-bounds", SCOPE_PAIR, strided_with_bounds},
    {"datatypes/strided-one-end", SCOPE_PAIR, strided_at_one_end},
    {"datatypes/self", SCOPE_SELF, to_self},
    {"datatypes/empty", SCOPE_PAIR, no_elements},
    {"datatypes/short-message", SCOPE_PAIR, message_ends_inside_a_block},
    {"datatypes/freed-in-use", SCOPE_PAIR, freed_while_in_use},
    {0},
};

/* Open MPI 4.1 gets this wrong above the transport, under ob1 too: the first start leaves the
 * convertor aimed at the attached buffer, and a start that finds the last send unfinished takes
 * the packed size for the count. These cases stand apart so that the others pass on ob1. */
static void restart_buffered(const struct test *test)
{
    const struct shape shapes[] = {plain, below, strided_above};
    for (size_t shape = 0; shape < COUNT_OF(shapes); shape++) {
        for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
            transfer_every_way(test, &(struct transfer){MODE_BUFFERED, protocol_sizes[i],
                                                        shapes[shape], plain, true});
        }
    }
}

const struct test_case restart_cases[] = {
    {"buffered-restart/peer", SCOPE_PAIR, restart_buffered},
    {"buffered-restart/self", SCOPE_SELF, restart_buffered},
    {0},
};
