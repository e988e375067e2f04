/* How a program tells callgrind what to count. perf/callgrind.py reads the result. */
#ifndef PERF_COUNTING_H
#define PERF_COUNTING_H

#include <stdbool.h>
#include <stdint.h>

/* Only the instructions of statements marked so are counted. */
#define COUNTED(statement) \
    do {                   \
        counting_toggle(); \
        statement;         \
        counting_toggle(); \
    } while (0)

void counting_toggle(void);

/* From now on the software device, if there is one, moves only in counting_run_device. */
void counting_stop_device(void);
/* Delivers and completes all that has been posted. */
void counting_run_device(void);
void counting_release_device(void);

/* Each process brackets a measurement. The one that leads also prints the device's counts. */
void counting_begin(bool leads);
void counting_end(bool leads, const char *label, uint64_t counted_messages, uint64_t all_messages);

/* Ends the program, with the cause and the fix. */
__attribute__((format(printf, 1, 2))) _Noreturn void counting_fail(const char *format, ...);
int counting_parse_positive(const char *text);

#endif
