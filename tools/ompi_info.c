#include "tools/ompi_info.h"

#include <stdlib.h>
#include <string.h>

#include "tools/process.h"
#include "tools/text.h"

enum {
    TIMEOUT_SECONDS = 120,
    ARGUMENTS_MAX = 16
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

char *ompi_info_listing(const char *arguments)
{
    const char *argv[ARGUMENTS_MAX + 1] = {OMPI_INFO, "--parsable", "--level", "9"};
    char *words = text_format("%s", arguments);
    char *rest = words;
    for (size_t count = 4; rest != NULL && count < ARGUMENTS_MAX; count++) {
        argv[count] = strsep(&rest, " ");
    }
    char *listing = process_run(argv, TIMEOUT_SECONDS).output;
    free(words);
    return listing;
}

char *ompi_info_field(const char *listing, const char *key)
{
    const char *line = line_starting(listing, key);
    return line != NULL ? copy_value(line + strlen(key)) : NULL;
}

char *ompi_info_base_parameter(const char *name)
{
    char *listing = ompi_info_listing("--param mca base");
    char *key = text_format("mca:mca:base:param:%s:value:", name);
    char *value = ompi_info_field(listing, key);
    free(key);
    free(listing);
    return value;
}
