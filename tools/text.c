#include "tools/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Noreturn void out_of_memory(void)
{
    fputs("ompi-efa: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

char *text_format_list(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0) {
        out_of_memory();
    }
    return text;
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    return text;
}

const char *line_after(const char *line)
{
    const char *end = strchr(line, '\n');
    return end != NULL && end[1] != '\0' ? end + 1 : NULL;
}

int line_length(const char *line)
{
    return (int)strcspn(line, "\n");
}

bool line_starts(const char *line, const char *prefix)
{
    return strncmp(line, prefix, strlen(prefix)) == 0;
}

bool line_holds(const char *line, const char *part)
{
    return memmem(line, (size_t)line_length(line), part, strlen(part)) != NULL;
}

const char *line_starting(const char *text, const char *prefix)
{
    while (text != NULL && !line_starts(text, prefix)) {
        text = line_after(text);
    }
    return text;
}

const char *line_holding(const char *text, const char *part)
{
    while (text != NULL && !line_holds(text, part)) {
        text = line_after(text);
    }
    return text;
}

unsigned lines_holding(const char *text, const char *part)
{
    unsigned count = 0;
    for (const char *line = text; (line = line_holding(line, part)); line = line_after(line)) {
        count++;
    }
    return count;
}

uint64_t field_total(const char *text, const char *prefix, const char *name)
{
    char *key = text_format(" %s=", name);
    uint64_t total = 0;
    for (const char *line = text; (line = line_starting(line, prefix)); line = line_after(line)) {
        const char *field = memmem(line, (size_t)line_length(line), key, strlen(key));
        total += field != NULL ? strtoull(field + strlen(key), NULL, 10) : 0;
    }
    free(key);
    return total;
}
