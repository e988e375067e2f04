/* What a seed stands for, and the reference matcher. */
#include <stdlib.h>

#include "test/mpi/model/model.h"

/* SplitMix64, so that neighbouring seeds give unrelated programs. */
uint32_t random_below(uint64_t *state, uint32_t bound)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (uint32_t)((bits >> 32) * bound >> 32);
}

/* Inline data, coalescing, one and two packets on each link, shared copies, and rendezvous.
 * Now and then: the largest head, and a new buffer that is registered. */
static size_t random_size(uint64_t *state)
{
    static const size_t thresholds[] = {16, KIB, 8304, 8912, 16608, 17824, 32 * KIB, 128 * KIB};
    /* What a FIRST and an introduction take from a packet. */
    static const size_t overheads[] = {0, 0, 0, 8, 64, 72};
    size_t threshold = thresholds[random_below(state, COUNT_OF(thresholds))];
    if (random_below(state, 24) == 0) {
        threshold = random_below(state, 2) ? 320 * KIB : MIB;
    }
    if (random_below(state, 8) == 0) {
        return random_below(state, 2 * threshold);
    }
    size_t overhead = overheads[random_below(state, COUNT_OF(overheads))];
    return (threshold > overhead ? threshold - overhead : 1) + random_below(state, 3) - 1;
}

struct message random_message(uint64_t *state, size_t bytes)
{
    struct shape shape = {0};
    if (random_below(state, 3) == 0) {
        shape.lower_bound = (ptrdiff_t)random_below(state, 129) - 64;
        shape.gap = random_below(state, 4);
        shape.counted = random_below(state, 2);
        for (shape.block = 1 + random_below(state, 3000); bytes % shape.block != 0;) {
            shape.block--;
        }
    }
    return message_create_shaped(bytes, &shape);
}

/* A sender with a favourite fills queues; one with small letters has them share packets. */
static void write_letters(struct letter *letters, int source, int ranks, uint64_t *state)
{
    uint32_t favourite = random_below(state, 2 * ranks);
    uint32_t small_quarters = 1 + random_below(state, 4);
    for (struct letter *letter = letters; letter < letters + LETTERS_PER_RANK; letter++) {
        letter->envelope.source = source;
        letter->envelope.comm = random_below(state, 4) == 0;
        letter->envelope.tag = (int)random_below(state, MODEL_TAGS + 1);
        letter->destination =
            (int)(favourite < (uint32_t)ranks ? favourite : random_below(state, ranks));
        letter->bytes =
            random_below(state, 4) < small_quarters ? random_below(state, 100) : random_size(state);
        letter->seed = random_below(state, UINT32_MAX);
        letter->mode = random_below(state, 2) ? MODE_STANDARD : random_below(state, MODE_COUNT);
        letter->call = random_below(state, CALL_COUNT);
        if (letter->envelope.tag != PROMISED_TAG && letter->mode != MODE_BUFFERED) {
            letter->mode = letter->mode == MODE_READY ? MODE_STANDARD : letter->mode;
            letter->call = letter->call == CALL_BLOCKING ? CALL_NONBLOCKING : letter->call;
        }
    }
}

struct script script_create(uint64_t seed, const struct test *test)
{
    struct script script = {.count = (size_t)test->size * LETTERS_PER_RANK, .reader = test->rank};
    script.letters = calloc(script.count, sizeof(struct letter));
    CHECK(script.letters != NULL);
    for (int source = 0; source < test->size; source++) {
        write_letters(script.letters + (size_t)source * LETTERS_PER_RANK, source, test->size,
                      &seed);
    }
    return script;
}

static bool is_waiting(const struct script *script, const struct letter *letter)
{
    return letter->destination == script->reader && !letter->taken;
}

struct letter *script_match(const struct script *script, struct pattern pattern)
{
    for (size_t i = 0; i < script->count; i++) {
        struct letter *letter = &script->letters[i];
        if (is_waiting(script, letter) && pattern.comm == letter->envelope.comm &&
            (pattern.source == MPI_ANY_SOURCE || pattern.source == letter->envelope.source) &&
            (pattern.tag == MPI_ANY_TAG || pattern.tag == letter->envelope.tag)) {
            return letter;
        }
    }
    return NULL;
}

const struct letter *script_pick(const struct script *script, uint64_t *state)
{
    const struct letter *picked = NULL;
    uint32_t seen = 0;
    for (size_t i = 0; i < script->count; i++) {
        if (is_waiting(script, &script->letters[i]) && random_below(state, ++seen) == 0) {
            picked = &script->letters[i];
        }
    }
    return picked;
}
