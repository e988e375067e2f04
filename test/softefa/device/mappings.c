/* SPDX-License-Identifier: BSD-3-Clause */
#include "mappings.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct reader {
    int fd;
    ssize_t position, filled;
    char text[4096];
};

/* Keeps as much of the line as fits; false at the end of the file. */
static bool read_line(struct reader *reader, char *line, size_t room)
{
    for (size_t length = 0;;) {
        if (reader->position == reader->filled) {
            reader->position = 0;
            reader->filled = read(reader->fd, reader->text, sizeof(reader->text));
        }
        if (reader->filled <= 0) {
            return false;
        }
        char next = reader->text[reader->position++];
        if (next == '\n') {
            line[length] = '\0';
            return true;
        }
        if (length + 1 < room) {
            line[length++] = next;
        }
    }
}

/* A line begins "START-END rwxp OFFSET". */
static bool read_mapping(struct reader *reader, struct mapping *mapping)
{
    char line[64] = "";
    char *rest;

    if (!read_line(reader, line, sizeof(line))) {
        return false;
    }
    mapping->start = strtoull(line, &rest, 16);
    mapping->end = strtoull(rest + 1, &rest, 16);
    mapping->file_offset = strtoull(rest + sizeof(" rwxp"), NULL, 16);
    return true;
}

bool mapping_around(uint64_t start, uint64_t end, struct mapping *found)
{
    struct reader reader = {.fd = openat(AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC)};
    struct mapping next;

    *found = (struct mapping){0};
    if (reader.fd < 0) {
        return false;
    }
    while (found->end < end && read_mapping(&reader, &next)) {
        if (found->end <= start) {
            *found = next;
        }
        found->end = next.end;
    }
    close(reader.fd);
    return found->end >= end;
}
