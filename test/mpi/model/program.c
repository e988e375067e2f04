/* The sending side of a random program, and the loop over seeds. */
#include <stdlib.h>

#include "test/mpi/model/model.h"

enum {
    DEFAULT_SEEDS = 25,
    FENCE_TAG = 1
};

struct sending {
    struct message message;
    MPI_Request request;
};

static struct sending start_sending(struct program *program, const struct letter *letter)
{
    struct sending sending = {random_message(&program->random, letter->bytes), MPI_REQUEST_NULL};
    const struct send_calls *calls = &send_calls[letter->mode];
    MPI_Comm comm = program->comms[letter->envelope.comm];
    int tag = letter->envelope.tag;
    message_fill(&sending.message, letter->seed);
    if (letter->call == CALL_BLOCKING) {
        CHECK_EQUAL(calls->blocking(MESSAGE_ARGS(sending.message), letter->destination, tag, comm),
                    MPI_SUCCESS);
        message_blank(&sending.message);
        return sending;
    }
    request_send *call = letter->call == CALL_PERSISTENT ? calls->persistent : calls->nonblocking;
    CHECK_EQUAL(
        call(MESSAGE_ARGS(sending.message), letter->destination, tag, comm, &sending.request),
        MPI_SUCCESS);
    if (letter->call == CALL_PERSISTENT) {
        CHECK_EQUAL(MPI_Start(&sending.request), MPI_SUCCESS);
    }
    /* The MTL cancels no send, so this must change nothing. */
    if (random_below(&program->random, 16) == 0) {
        MPI_Cancel(&sending.request);
    }
    return sending;
}

static void finish_sending(struct sending *sending)
{
    MPI_Status status;
    int cancelled;
    CHECK_EQUAL(MPI_Wait(&sending->request, &status), MPI_SUCCESS);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(!cancelled);
    if (sending->request != MPI_REQUEST_NULL) {
        MPI_Request_free(&sending->request);
    }
    message_destroy(&sending->message);
}

/* The transport keeps a sender's order across communicators, so its letters precede this. */
static void await_all_envelopes(const struct test *test)
{
    struct batch batch = {0};
    for (int rank = 0; rank < test->size; rank++) {
        batch_recv(&batch, 0, 0, (struct envelope){rank, FENCE_TAG, MPI_COMM_WORLD});
        batch_send(&batch, 0, 0, (struct envelope){rank, FENCE_TAG, MPI_COMM_WORLD});
    }
    batch_wait(&batch);
}

static void run_program(struct program program)
{
    const struct test *test = program.test;
    check_set_step("seed %llu", (unsigned long long)program.seed);
    program.script = script_create(program.seed, test);
    program.random = program.seed ^ (uint64_t)(test->rank + 1) << 40;
    receiver_keep_promises(&program);
    MPI_Barrier(MPI_COMM_WORLD);

    /* From a rank that only sends to one that posts far more receives than it needs. */
    uint32_t eagerness = random_below(&program.random, 4);
    const struct letter *mine = program.script.letters + (size_t)test->rank * LETTERS_PER_RANK;
    struct sending sendings[LETTERS_PER_RANK];
    for (size_t sent = 0; sent < LETTERS_PER_RANK;) {
        if (random_below(&program.random, 4) < eagerness) {
            receiver_step(&program);
        } else {
            sendings[sent] = start_sending(&program, &mine[sent]);
            sent++;
        }
    }
    await_all_envelopes(test);
    receiver_finish(&program);
    for (size_t i = 0; i < LETTERS_PER_RANK; i++) {
        finish_sending(&sendings[i]);
    }
    free(program.script.letters);
}

static void random_programs(const struct test *test)
{
    struct program program = {.test = test, .seed = setting("FIRST_SEED", 1)};
    for (int i = 0; i < MODEL_COMMS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &program.comms[i]);
        MPI_Comm_set_errhandler(program.comms[i], MPI_ERRORS_RETURN);
    }
    struct message space = message_create(8 * MIB);
    for (uint64_t left = setting("SEEDS", DEFAULT_SEEDS); left > 0; left--, program.seed++) {
        MPI_Buffer_attach(space.buffer, space.count);
        run_program(program);
        MPI_Buffer_detach((void *)&space.buffer, &space.count);
    }
    message_destroy(&space);
    for (int i = 0; i < MODEL_COMMS; i++) {
        MPI_Comm_free(&program.comms[i]);
    }
}

const struct test_case model_cases[] = {
    {"model/random-programs", SCOPE_WORLD, random_programs},
    {0},
};
