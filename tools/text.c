#include "tools/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *text_format_list(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0) {
        fputs("ompi-efa: out of memory\n", stderr);
        exit(EXIT_FAILURE);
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

const char *line_starting(const char *text, const char *prefix)
{
    while (text != NULL && strncmp(text, prefix, strlen(prefix)) != 0) {
        text = line_after(text);
    }
    return text;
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
