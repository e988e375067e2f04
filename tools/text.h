/* Strings from the heap, and the lines of a command's output. Lack of memory ends the program. */
#ifndef TOOLS_TEXT_H
#define TOOLS_TEXT_H

#include "core/util/compiler.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

_Noreturn void out_of_memory(void);

EFAC_PRINTF(1, 2) char *text_format(const char *format, ...);
EFAC_PRINTF(1, 0) char *text_format_list(const char *format, va_list arguments);

/* The first line from `text` on that begins with `prefix`, or NULL. `text` may be NULL. */
const char *line_starting(const char *text, const char *prefix);
/* Likewise for a line that has `part` anywhere. */
const char *line_holding(const char *text, const char *part);
unsigned lines_holding(const char *text, const char *part);
bool line_starts(const char *line, const char *prefix);
bool line_holds(const char *line, const char *part);
/* NULL after the last. */
const char *line_after(const char *line);
int line_length(const char *line);
/* The sum of the fields " NAME=NUMBER" in the lines that begin with `prefix`. */
uint64_t field_total(const char *text, const char *prefix, const char *name);

#endif
