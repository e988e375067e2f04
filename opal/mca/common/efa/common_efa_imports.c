/* SPDX-License-Identifier: BSD-3-Clause */
/* Redirects one library's calls of another's function, in its table of imported addresses. */
#include "opal/mca/common/efa/common_efa_internal.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct library {
    uintptr_t member; /* an address that it holds */
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    uintptr_t sealed_start; /* the pages that the loader made read-only after filling them */
    uintptr_t sealed_end;
} library;

static uintptr_t page_of(uintptr_t address)
{
    return address & ~((uintptr_t)getpagesize() - 1);
}

static int describe_if_holder(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    library *wanted = argument;
    library found = {.base = object->dlpi_addr};
    bool holds = false;
    for (unsigned i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        uintptr_t start = found.base + segment->p_vaddr;
        if (segment->p_type == PT_LOAD) {
            holds = holds || wanted->member - start < segment->p_memsz;
        } else if (segment->p_type == PT_DYNAMIC) {
            found.dynamic = (const Elf64_Dyn *)start;
        } else if (segment->p_type == PT_GNU_RELRO) {
            found.sealed_start = page_of(start);
            found.sealed_end = page_of(start + segment->p_memsz);
        }
    }
    if (holds) {
        *wanted = found;
    }
    return holds;
}

static uintptr_t value_of(const library *in, Elf64_Sxword tag)
{
    const Elf64_Dyn *entry = in->dynamic;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) {
        entry++;
    }
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* Some loaders add the base to these entries and some do not. */
static const void *table_of(const library *in, Elf64_Sxword tag)
{
    uintptr_t address = value_of(in, tag);
    return (const void *)(address < in->base ? in->base + address : address);
}

static bool store(const library *in, void **slot, void *function)
{
    uintptr_t page = page_of((uintptr_t)slot);
    bool sealed = page >= in->sealed_start && page < in->sealed_end;
    if (sealed && mprotect((void *)page, (size_t)getpagesize(), PROT_READ | PROT_WRITE) != 0) {
        return false;
    }
    __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    return !sealed || mprotect((void *)page, (size_t)getpagesize(), PROT_READ) == 0;
}

static bool redirect_in(const library *in, Elf64_Sxword table_tag, Elf64_Sxword size_tag,
                        const char *name, void *function)
{
    const Elf64_Rela *imports = table_of(in, table_tag);
    const Elf64_Sym *symbols = table_of(in, DT_SYMTAB);
    const char *names = table_of(in, DT_STRTAB);
    size_t count = value_of(in, size_tag) / sizeof *imports;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name, name) == 0) {
            return store(in, (void **)(in->base + imports[i].r_offset), function);
        }
    }
    return false;
}

bool opal_common_efa_redirect(const void *member, const char *name, void *function)
{
    library caller = {.member = (uintptr_t)member};
    /* A library built with -fno-plt has its functions among its data. */
    return dl_iterate_phdr(describe_if_holder, &caller) && caller.dynamic &&
           (redirect_in(&caller, DT_JMPREL, DT_PLTRELSZ, name, function) ||
            redirect_in(&caller, DT_RELA, DT_RELASZ, name, function));
}
