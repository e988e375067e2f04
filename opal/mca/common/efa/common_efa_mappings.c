/* SPDX-License-Identifier: BSD-3-Clause */
/* The process's mappings, as the kernel lists them. */
#include "opal/mca/common/efa/common_efa_memory.h"

#include "opal/mca/common/efa/common_efa_syscall.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#define ANONYMOUS_HUGE_PAGES "/anon_hugepage (deleted)"
/* Enough for every line whose name we compare. Longer lines are cut. */
#define LINE_ROOM 128

/* Reads by raw system calls: the caller may be inside malloc, or must not be cancelled. */
typedef struct line_reader {
    long file;
    ssize_t next;
    ssize_t end;
    char buffer[2048];
} line_reader;

typedef struct file_range {
    uintptr_t start;
    uintptr_t end;
    uintptr_t offset;
} file_range;

static bool read_line(line_reader *reader, char line[LINE_ROOM])
{
    for (size_t length = 0;; length += length < LINE_ROOM - 1) {
        if (reader->next == reader->end) {
            reader->next = 0;
            reader->end =
                enter_kernel(SYS_read, (long[ARGUMENTS]){reader->file, (long)reader->buffer,
                                                         sizeof reader->buffer});
        }
        if (reader->end <= 0) {
            return false;
        }
        line[length] = reader->buffer[reader->next++];
        if (line[length] == '\n') {
            line[length] = '\0';
            return true;
        }
    }
}

static int maps_a_segment(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    const file_range *range = argument;
    for (unsigned i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && range->start < start + segment->p_filesz &&
            start < range->end && range->start - start == range->offset - segment->p_offset) {
            return 1;
        }
    }
    return 0;
}

/*
 * A line is "START-END rwxp OFFSET DEVICE INODE NAME". Even a private file mapping loses its pages
 * if the file is truncated, so none counts as our own but those of the program and its libraries.
 */
static opal_common_efa_mapping parse_mapping(const char *line, uintptr_t first_wanted)
{
    file_range range;
    char *rest;
    range.start = strtoull(line, &rest, 16);
    range.end = strtoull(rest + 1, &rest, 16);
    opal_common_efa_mapping mapping = {.start = range.start, .end = range.end};
    memcpy(mapping.permissions, rest + 1, sizeof mapping.permissions - 1);
    if (range.end <= first_wanted || !strchr(mapping.permissions, 'p')) {
        return mapping;
    }
    range.offset = strtoull(rest + sizeof " rwxp", &rest, 16);
    uint64_t inode = strtoull(rest + 1 + strcspn(rest + 1, " "), &rest, 10);
    const char *name = rest + strspn(rest, " ");
    mapping.is_heap = strcmp(name, "[heap]") == 0;
    mapping.is_own = inode == 0 || strcmp(name, ANONYMOUS_HUGE_PAGES) == 0 ||
                     dl_iterate_phdr(maps_a_segment, &range);
    return mapping;
}

const char *opal_common_efa_visit_mappings(uintptr_t start, uintptr_t end,
                                           opal_common_efa_visitor *visit, void *context)
{
    static const char unreadable[] =
        "cannot find the buffers in /proc/self/maps. Fix: mount /proc, or raise ulimit -n.";
    line_reader maps = {
        .file = enter_kernel(SYS_openat, (long[ARGUMENTS]){AT_FDCWD, (long)"/proc/self/maps",
                                                           O_RDONLY | O_CLOEXEC})};
    if (maps.file < 0) {
        return unreadable;
    }
    const char *why_not = NULL;
    char line[LINE_ROOM];
    while (!why_not && start < end && read_line(&maps, line)) {
        opal_common_efa_mapping mapping = parse_mapping(line, start);
        if (mapping.end > start) {
            why_not = mapping.start < end ? visit(mapping, context) : NULL;
            start = mapping.end;
        }
    }
    enter_kernel(SYS_close, (long[ARGUMENTS]){maps.file});
    return why_not || start >= end ? why_not : unreadable;
}
