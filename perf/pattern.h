/* Payloads for the benchmarks and the MPI tests. Each byte depends on the seed and on its place
 * in the message, so stale, shifted and swapped data all show. */
#ifndef PERF_PATTERN_H
#define PERF_PATTERN_H

#include <stddef.h>
#include <stdint.h>

/* Writes bytes [position, position + length) of the seed's pattern. */
void pattern_fill(uint8_t *bytes, size_t length, uint64_t seed, size_t position);

/* How many leading bytes agree with what pattern_fill writes: length if all do. */
size_t pattern_match(const uint8_t *bytes, size_t length, uint64_t seed, size_t position);

#endif
