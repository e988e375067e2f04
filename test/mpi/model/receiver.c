/*
 * Timing decides only which sender a wildcard hears, and whether a probe or a cancel comes too
 * early. Given those, MPI's order leaves one answer: taken in the order of posting, each attempt
 * gets the first letter from its sender that fits and that no earlier attempt took.
 */
#include <stdlib.h>

#include "test/mpi/model/model.h"

static uint32_t roll(struct program *program, uint32_t bound)
{
    return random_below(&program->random, bound);
}

static struct attempt *add_attempt(struct program *program, struct pattern pattern)
{
    size_t count = ++program->attempt_count;
    struct attempt *attempts = reallocarray(program->attempts, count, sizeof(struct attempt));
    CHECK(attempts != NULL);
    program->attempts = attempts;
    attempts[count - 1] = (struct attempt){
        .pattern = pattern, .claimed = MPI_MESSAGE_NULL, .request = MPI_REQUEST_NULL};
    return &attempts[count - 1];
}

/* Mostly one that fits the letter. */
static struct pattern random_pattern(struct program *program, const struct letter *letter)
{
    struct pattern pattern = letter->envelope;
    pattern.tag = roll(program, 8) == 0 ? (int)roll(program, MODEL_TAGS) : pattern.tag;
    pattern.tag = roll(program, 4) == 0 ? MPI_ANY_TAG : pattern.tag;
    pattern.source = roll(program, 3) == 0 ? MPI_ANY_SOURCE : pattern.source;
    return pattern;
}

static void make_room(struct program *program, struct attempt *attempt, size_t bytes)
{
    uint32_t choice = roll(program, 8);
    if (choice == 0) {
        bytes = roll(program, bytes + 1);
    } else if (choice < 4) {
        bytes += roll(program, choice == 1 ? 140 * KIB : 100);
    }
    attempt->room = random_message(&program->random, bytes);
    attempt->takes = true;
}

#define PATTERN_ARGS(program, pattern) \
    (pattern).source, (pattern).tag, (program)->comms[(pattern).comm]

static void post(struct program *program, struct attempt *attempt, size_t bytes)
{
    make_room(program, attempt, bytes);
    bool persistent = roll(program, 4) == 0;
    CHECK_EQUAL((persistent ? MPI_Recv_init : MPI_Irecv)(MESSAGE_ARGS(attempt->room),
                                                         PATTERN_ARGS(program, attempt->pattern),
                                                         &attempt->request),
                MPI_SUCCESS);
    if (persistent) {
        CHECK_EQUAL(MPI_Start(&attempt->request), MPI_SUCCESS);
    }
    attempt->pending = true;
}

static void await(struct attempt *attempt)
{
    int cancelled;
    attempt->error = MPI_Wait(&attempt->request, &attempt->status);
    MPI_Test_cancelled(&attempt->status, &cancelled);
    attempt->found = !cancelled;
    attempt->pending = false;
    if (attempt->request != MPI_REQUEST_NULL) {
        MPI_Request_free(&attempt->request);
    }
}

static void probe(struct program *program, struct attempt *attempt, bool blocking)
{
    struct pattern pattern = attempt->pattern;
    MPI_Status *status = &attempt->status;
    MPI_Message *claimed = &attempt->claimed;
    int found = true;
    if (roll(program, 2)) {
        attempt->error = blocking ? MPI_Probe(PATTERN_ARGS(program, pattern), status)
                                  : MPI_Iprobe(PATTERN_ARGS(program, pattern), &found, status);
    } else {
        attempt->error = blocking
                             ? MPI_Mprobe(PATTERN_ARGS(program, pattern), claimed, status)
                             : MPI_Improbe(PATTERN_ARGS(program, pattern), &found, claimed, status);
    }
    attempt->found = found;
}

static void receive_claimed(struct program *program, struct attempt *attempt, size_t bytes)
{
    make_room(program, attempt, bytes);
    if (roll(program, 2)) {
        attempt->error =
            MPI_Mrecv(MESSAGE_ARGS(attempt->room), &attempt->claimed, &attempt->status);
    } else {
        MPI_Imrecv(MESSAGE_ARGS(attempt->room), &attempt->claimed, &attempt->request);
        await(attempt);
    }
}

void receiver_keep_promises(struct program *program)
{
    for (size_t i = 0; i < program->script.count; i++) {
        const struct letter *letter = &program->script.letters[i];
        if (letter->destination == program->test->rank && letter->envelope.tag == PROMISED_TAG) {
            post(program, add_attempt(program, letter->envelope), letter->bytes);
        }
    }
}

static void cancel_one(struct program *program)
{
    struct attempt *attempt = &program->attempts[roll(program, program->attempt_count)];
    if (attempt->pending && attempt->pattern.tag != PROMISED_TAG) {
        MPI_Cancel(&attempt->request);
        await(attempt);
    }
}

void receiver_step(struct program *program)
{
    const struct letter *letter = script_pick(&program->script, &program->random);
    uint32_t choice = roll(program, 8);
    if (letter == NULL) {
        return;
    }
    if (choice < 4) {
        post(program, add_attempt(program, random_pattern(program, letter)), letter->bytes);
    } else if (choice < 7) {
        probe(program, add_attempt(program, random_pattern(program, letter)), false);
    } else if (program->attempt_count > 0) {
        cancel_one(program);
    }
}

static void check_delivery(struct attempt *attempt, const struct letter *letter)
{
    bool truncated = letter->bytes > attempt->room.bytes;
    size_t bytes = truncated ? attempt->room.bytes : letter->bytes;
    MPI_Error_class(attempt->error, &attempt->error);
    CHECK_EQUAL(attempt->error, truncated ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    check_status(&attempt->status, letter->envelope.source, letter->envelope.tag, bytes);
    message_expect(&attempt->room, bytes, letter->seed);
}

static void judge_found(struct program *program, struct attempt *attempt)
{
    struct pattern heard = attempt->pattern;
    heard.source = heard.source == MPI_ANY_SOURCE ? attempt->status.MPI_SOURCE : heard.source;
    struct letter *letter = script_match(&program->script, heard);
    CHECK_THAT(letter != NULL, "it found a message from %d that the reference has not",
               heard.source);
    if (!attempt->takes) {
        CHECK_EQUAL(attempt->error, MPI_SUCCESS);
        check_status(&attempt->status, letter->envelope.source, letter->envelope.tag,
                     letter->bytes);
    }
    if (attempt->claimed != MPI_MESSAGE_NULL) {
        receive_claimed(program, attempt, letter->bytes);
    }
    if (attempt->takes) {
        check_delivery(attempt, letter);
        letter->taken = true;
    }
}

static void judge(struct program *program, struct attempt *attempt)
{
    struct pattern pattern = attempt->pattern;
    check_set_step("seed %llu, attempt %td: communicator %d, source %d, tag %d",
                   (unsigned long long)program->seed, attempt - program->attempts, pattern.comm,
                   pattern.source, pattern.tag);
    if (attempt->found) {
        judge_found(program, attempt);
    } else {
        CHECK_EQUAL(attempt->error, MPI_SUCCESS);
        CHECK_THAT(!attempt->settled || script_match(&program->script, pattern) == NULL,
                   "it missed a message that had arrived");
    }
    if (attempt->takes) {
        message_expect(&attempt->room, 0, 0);
        message_destroy(&attempt->room);
    }
}

/* Now the reference knows what must be found, so a call may block. */
static void attempt_settled(struct program *program, const struct letter *near)
{
    struct attempt *attempt = add_attempt(program, random_pattern(program, near));
    const struct letter *letter = script_match(&program->script, attempt->pattern);
    attempt->settled = true;
    if (letter == NULL || roll(program, 2)) {
        probe(program, attempt, letter != NULL && roll(program, 2));
    } else if (roll(program, 2)) {
        post(program, attempt, letter->bytes);
        await(attempt);
    } else {
        make_room(program, attempt, letter->bytes);
        attempt->error = MPI_Recv(MESSAGE_ARGS(attempt->room),
                                  PATTERN_ARGS(program, attempt->pattern), &attempt->status);
        attempt->found = true;
    }
    judge(program, attempt);
}

void receiver_finish(struct program *program)
{
    for (size_t i = 0; i < program->attempt_count; i++) {
        struct attempt *attempt = &program->attempts[i];
        if (attempt->pending) {
            attempt->settled = true;
            MPI_Cancel(&attempt->request);
            await(attempt);
        }
        judge(program, attempt);
    }
    for (const struct letter *left; (left = script_pick(&program->script, &program->random));) {
        attempt_settled(program, left);
    }
    for (int comm = 0; comm < MODEL_COMMS; comm++) {
        struct attempt *extra =
            add_attempt(program, (struct pattern){comm, MPI_ANY_SOURCE, MPI_ANY_TAG});
        probe(program, extra, false);
        judge(program, extra);
    }
    free(program->attempts);
}
