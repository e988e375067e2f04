#include "tools/ompi_info.h"

#include <stdlib.h>
#include <string.h>

#include "tools/process.h"
#include "tools/text.h"

enum {
    TIMEOUT_SECONDS = 120
};

/* ompi_info quotes a value that holds its field separator. */
static char *copy_value(const char *text)
{
    size_t length = strcspn(text, "\n");
    if (length >= 2 && text[0] == '"' && text[length - 1] == '"') {
        return strndup(text + 1, length - 2);
    }
    return strndup(text, length);
}

char *ompi_info_base_parameter(const char *name)
{
    const char *argv[] = {OMPI_INFO, "--param", "mca", "base", "--level", "9", "--parsable", NULL};
    struct outcome listing = process_run(argv, TIMEOUT_SECONDS);
    char *key = text_format("mca:mca:base:param:%s:value:", name);
    const char *line = line_starting(listing.output, key);
    char *value = line != NULL ? copy_value(line + strlen(key)) : NULL;
    free(key);
    free(listing.output);
    return value;
}
