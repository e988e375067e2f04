/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads a loaded object's symbol table. dlsym would wait for the loader's lock, whose holder may be
 * a constructor that is waiting for the endpoint.
 */
#include "opal/mca/common/efa/common_efa_memory.h"

#include <string.h>

typedef struct tables {
    const Elf64_Sym *symbols;
    const char *names;
    const uint32_t *gnu_hash;
    const uint32_t *sysv_hash;
} tables;

static void read_dynamic_section(const Elf64_Dyn *entry, uintptr_t base, tables *found)
{
    for (; entry->d_tag != DT_NULL; entry++) {
        /* The loader relocates these, unless the section is read-only. */
        const void *table = (void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < base ? base : 0));
        if (entry->d_tag == DT_SYMTAB) {
            found->symbols = table;
        } else if (entry->d_tag == DT_STRTAB) {
            found->names = table;
        } else if (entry->d_tag == DT_GNU_HASH) {
            found->gnu_hash = table;
        } else if (entry->d_tag == DT_HASH) {
            found->sysv_hash = table;
        }
    }
}

static bool defines(const tables *object, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &object->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && strcmp(object->names + symbol->st_name, name) == 0;
}

/* Four words and a Bloom filter lead the buckets. An odd word ends a chain. */
static uint32_t find_by_gnu_hash(const tables *object, const char *name)
{
    uint32_t bucket_count = object->gnu_hash[0];
    uint32_t first_hashed = object->gnu_hash[1];
    const uint32_t *buckets = object->gnu_hash + 4 + 2 * (size_t)object->gnu_hash[2];
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++) {
        hash = 33 * hash + (uint8_t)*letter;
    }
    uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
    while (index != 0 && !defines(object, index, name)) {
        index = buckets[bucket_count + index - first_hashed] & 1 ? 0 : index + 1;
    }
    return index;
}

/* The older table's second word is the number of symbols. */
static uint32_t find_in_turn(const tables *object, const char *name)
{
    for (uint32_t index = 1; object->sysv_hash && index < object->sysv_hash[1]; index++) {
        if (defines(object, index, name)) {
            return index;
        }
    }
    return 0;
}

void *opal_common_efa_definition_in(const struct dl_phdr_info *object, const char *name)
{
    tables found = {0};
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC) {
            read_dynamic_section((void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr),
                                 object->dlpi_addr, &found);
        }
    }
    if (!found.symbols || !found.names) {
        return NULL;
    }
    uint32_t index = found.gnu_hash ? find_by_gnu_hash(&found, name) : find_in_turn(&found, name);
    return index ? (void *)(object->dlpi_addr + found.symbols[index].st_value) : NULL;
}
