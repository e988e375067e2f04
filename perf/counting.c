#include "perf/counting.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "test/softefa/softefa.h"

#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#else
#define NO_CALLGRIND counting_fail("built without valgrind. Fix: install it, and build afresh.")
#define CALLGRIND_START_INSTRUMENTATION NO_CALLGRIND
#define CALLGRIND_STOP_INSTRUMENTATION NO_CALLGRIND
#define CALLGRIND_TOGGLE_COLLECT NO_CALLGRIND
#define CALLGRIND_ZERO_STATS NO_CALLGRIND
#define CALLGRIND_DUMP_STATS_AT(label) NO_CALLGRIND
#endif

static const struct softefa_control *device;

void counting_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

int counting_parse_positive(const char *text)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > INT_MAX) {
        counting_fail("got '%s'. Fix: give a number from 1 to %d.", text, INT_MAX);
    }
    return (int)value;
}

void counting_toggle(void)
{
    CALLGRIND_TOGGLE_COLLECT;
}

static void set_manual(bool manual)
{
    device = softefa();
    if (device) {
        struct softefa_knobs knobs = device->knobs();
        knobs.manual = manual;
        device->set_knobs(knobs);
    }
}

void counting_stop_device(void)
{
    set_manual(true);
}

void counting_release_device(void)
{
    set_manual(false);
}

void counting_run_device(void)
{
    if (device && !device->drain()) {
        counting_fail("a receiver has no room for a burst. Fix: give it a deeper receive queue.");
    }
}

/* Between measurements the program runs uninstrumented, which is several times faster. */
void counting_begin(bool leads)
{
    if (leads && device) {
        device->reset_counts();
    }
    CALLGRIND_START_INSTRUMENTATION;
    CALLGRIND_ZERO_STATS;
}

void counting_end(bool leads, const char *label, uint64_t counted_messages, uint64_t all_messages)
{
    CALLGRIND_DUMP_STATS_AT(label);
    CALLGRIND_STOP_INSTRUMENTATION;
    if (leads) {
        struct softefa_counts counts = device ? device->counts(NULL) : (struct softefa_counts){0};
        printf("measured %s counted=%" PRIu64 " messages=%" PRIu64 " work_requests=%" PRIu64
               " bytes=%" PRIu64 " firmware_commands=%" PRIu64 "\n",
               label, counted_messages, all_messages, counts.work_requests, counts.bytes,
               counts.firmware_commands);
        fflush(stdout);
    }
}
