#include "perf/pattern.h"

#include <endian.h>
#include <string.h>

#define WORD sizeof(uint64_t)

static uint64_t word_at(uint64_t seed, size_t position)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    uint64_t mixed = ((seed + 1) * golden_ratio + position / WORD) * golden_ratio;
    return mixed ^ (mixed >> 32);
}

static uint8_t byte_at(uint64_t seed, size_t position)
{
    return (uint8_t)(word_at(seed, position) >> (8 * (position % WORD)));
}

void pattern_fill(uint8_t *bytes, size_t length, uint64_t seed, size_t position)
{
    for (size_t i = 0; i < length;) {
        if ((position + i) % WORD == 0 && length - i >= WORD) {
            uint64_t word = htole64(word_at(seed, position + i));
            memcpy(bytes + i, &word, WORD);
            i += WORD;
        } else {
            bytes[i] = byte_at(seed, position + i);
            i++;
        }
    }
}

size_t pattern_match(const uint8_t *bytes, size_t length, uint64_t seed, size_t position)
{
    size_t i = 0;
    while (i < length) {
        uint64_t word = htole64(word_at(seed, position + i));
        if ((position + i) % WORD == 0 && length - i >= WORD && !memcmp(bytes + i, &word, WORD)) {
            i += WORD;
        } else if (bytes[i] == byte_at(seed, position + i)) {
            i++;
        } else {
            break;
        }
    }
    return i;
}
