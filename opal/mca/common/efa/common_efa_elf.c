/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Reads the symbols of a loaded ELF object, and patches its imports. dlsym is no substitute: it
 * waits for the loader's lock, whose holder may be a constructor that is waiting for the endpoint.
 */
#include "opal/mca/common/efa/common_efa_internal.h"
#include "opal/mca/common/efa/common_efa_memory.h"

#include <sys/mman.h>
#include <unistd.h>

typedef struct elf_object {
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    const Elf64_Sym *symbols;
    const char *names;
    uintptr_t relro_start; /* the pages that the loader made read-only after relocating them */
    uintptr_t relro_end;
} elf_object;

typedef struct redirection {
    uintptr_t member; /* any address in the calling object, or 0 for all but the function's own */
    const char *name;
    void *function;
    bool done;
} redirection;

static uintptr_t page_of(uintptr_t address)
{
    return address & ~((uintptr_t)getpagesize() - 1);
}

/* The value of an entry in the dynamic section, or 0 if there is none. */
static uintptr_t dynamic_value(const elf_object *object, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag) {
            return entry->d_un.d_val;
        }
    }
    return 0;
}

/* The loader has already added the base to the address, unless the section is read-only. */
static const void *dynamic_table(const elf_object *object, Elf64_Sxword tag)
{
    uintptr_t address = dynamic_value(object, tag);
    return (const void *)(address && address < object->base ? object->base + address : address);
}

static elf_object read_object(const struct dl_phdr_info *loaded)
{
    elf_object object = {.base = loaded->dlpi_addr};
    for (unsigned i = 0; i < loaded->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &loaded->dlpi_phdr[i];
        uintptr_t start = object.base + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC) {
            object.dynamic = (const Elf64_Dyn *)start;
        } else if (segment->p_type == PT_GNU_RELRO) {
            object.relro_start = page_of(start);
            object.relro_end = page_of(start + segment->p_memsz);
        }
    }
    object.symbols = dynamic_table(&object, DT_SYMTAB);
    object.names = dynamic_table(&object, DT_STRTAB);
    return object;
}

static bool defines(const elf_object *object, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = &object->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && strcmp(object->names + symbol->st_name, name) == 0;
}

/* The table has four header words, a Bloom filter, buckets and chains. An odd word ends a chain. */
static uint32_t find_by_gnu_hash(const elf_object *object, const uint32_t *table, const char *name)
{
    uint32_t bucket_count = table[0];
    uint32_t first_hashed = table[1];
    const uint32_t *buckets = table + 4 + 2 * (size_t)table[2];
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

/* Tries each symbol in turn. The second word of the System V hash table is their number. */
static uint32_t find_by_scan(const elf_object *object, const char *name)
{
    const uint32_t *table = dynamic_table(object, DT_HASH);
    for (uint32_t index = 1; table && index < table[1]; index++) {
        if (defines(object, index, name)) {
            return index;
        }
    }
    return 0;
}

void *opal_common_efa_definition_in(const struct dl_phdr_info *loaded, const char *name)
{
    elf_object object = read_object(loaded);
    if (!object.symbols || !object.names) {
        return NULL;
    }
    const uint32_t *table = dynamic_table(&object, DT_GNU_HASH);
    uint32_t index = table ? find_by_gnu_hash(&object, table, name) : find_by_scan(&object, name);
    return index ? (void *)(object.base + object.symbols[index].st_value) : NULL;
}

static bool holds(const struct dl_phdr_info *loaded, uintptr_t address)
{
    for (unsigned i = 0; i < loaded->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &loaded->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            address - (loaded->dlpi_addr + segment->p_vaddr) < segment->p_memsz) {
            return true;
        }
    }
    return false;
}

/* Where the object keeps the address of `name`, by one of its relocation tables, or NULL. */
static void **find_import(const elf_object *object, Elf64_Sxword table_tag, Elf64_Sxword size_tag,
                          const char *name)
{
    const Elf64_Rela *imports = dynamic_table(object, table_tag);
    bool is_dynamic = imports && object->symbols && object->names;
    size_t count = is_dynamic ? dynamic_value(object, size_tag) / sizeof *imports : 0;
    for (size_t i = 0; i < count; i++) {
        const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(imports[i].r_info)];
        if (strcmp(object->names + symbol->st_name, name) == 0) {
            return (void **)(object->base + imports[i].r_offset);
        }
    }
    return NULL;
}

static bool write_import(const elf_object *object, void **slot, void *function)
{
    uintptr_t page = page_of((uintptr_t)slot);
    bool read_only = page >= object->relro_start && page < object->relro_end;
    if (read_only && mprotect((void *)page, (size_t)getpagesize(), PROT_READ | PROT_WRITE) != 0) {
        return false;
    }
    __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    return !read_only || mprotect((void *)page, (size_t)getpagesize(), PROT_READ) == 0;
}

/* For dl_iterate_phdr. Stops at the first failure. */
static int redirect_in(struct dl_phdr_info *loaded, IGNORED size_t size, void *argument)
{
    redirection *job = argument;
    if (job->member ? !holds(loaded, job->member) : holds(loaded, (uintptr_t)job->function)) {
        return 0;
    }
    elf_object caller = read_object(loaded);
    void **slot = find_import(&caller, DT_JMPREL, DT_PLTRELSZ, job->name);
    /* A library built with -fno-plt imports functions as it does data. */
    slot = slot ? slot : find_import(&caller, DT_RELA, DT_RELASZ, job->name);
    if (slot) {
        job->done = write_import(&caller, slot, job->function);
    }
    return slot && !job->done;
}

bool opal_common_efa_redirect(const void *member, const char *name, void *function)
{
    redirection job = {(uintptr_t)member, name, function, false};
    dl_iterate_phdr(redirect_in, &job);
    return job.done;
}

bool opal_common_efa_redirect_all(const char *name, void *function)
{
    return opal_common_efa_redirect(NULL, name, function);
}
