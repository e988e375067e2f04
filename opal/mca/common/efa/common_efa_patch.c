/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Patches a function that other threads may be running. A jump to any address is longer than the
 * start of libc's munmap, so a thread that came back from the kernel would land in its middle. The
 * function gets only a short jump, in one store, and that leads to the long one in a page nearby.
 */
#include "opal/mca/common/efa/common_efa_patch.h"

#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
#define REACH (INT64_C(1) << 31)
#define ENDBR64 0xfa1e0ff3
#define JMP_RELATIVE 0xe9
#define JMP_RELATIVE_BYTES 5
/* jmp *2(%rip), and two bytes of padding. */
#define JUMP_TO_NEXT_WORD UINT64_C(0xcccc0000000225ff)

/* Indirect calls must still land on the endbr64. */
static char *site_in(char *function)
{
    uint32_t first;
    memcpy(&first, function, sizeof first);
    return first == ENDBR64 ? function + sizeof first : function;
}

/* One store is atomic anywhere in a cache line, and functions are aligned. */
static void store_jump(char *site, const void *to)
{
    uint64_t code;
    int32_t distance = (int32_t)((intptr_t)to - (intptr_t)(site + JMP_RELATIVE_BYTES));
    memcpy(&code, site, sizeof code);
    code &= UINT64_MAX << (8 * JMP_RELATIVE_BYTES);
    code |= (uint64_t)(uint32_t)distance << 8 | JMP_RELATIVE;
    __asm__ volatile("movq %1, (%0)" : : "r"(site), "r"(code) : "memory");
}
#elif defined(__aarch64__)
#define REACH (INT64_C(1) << 27)
#define BRANCH 0x14000000
#define BRANCH_DISTANCE_MASK 0x03ffffff
/* ldr x16, .+8; br x16 */
#define JUMP_TO_NEXT_WORD UINT64_C(0xd61f020058000050)

static char *site_in(char *function)
{
    return function;
}

static void store_jump(char *site, const void *to)
{
    uint32_t instructions = (uint32_t)(((intptr_t)to - (intptr_t)site) / 4);
    __atomic_store_n((uint32_t *)site, BRANCH | (instructions & BRANCH_DISTANCE_MASK),
                     __ATOMIC_RELEASE);
}
#endif

/* Between the addresses at which a page is sought. */
#define STEP (INT64_C(256) << 10)
#define PLACES_PER_SIDE (REACH / STEP)

typedef struct trampoline {
    uint64_t code;
    const void *target;
} trampoline;

static bool is_in_reach(const char *site, const void *address)
{
    int64_t distance = (intptr_t)address - (intptr_t)site;
    return distance > STEP - REACH && distance < REACH - STEP;
}

/* The stack grows into the room above the libraries, so that comes last, and its low end first. */
static void *map_page_near(const char *site, size_t page)
{
    for (int64_t place = 1; place < 2 * PLACES_PER_SIDE; place++) {
        int64_t offset = STEP * (place < PLACES_PER_SIDE ? -place : place - PLACES_PER_SIDE);
        void *hint = (void *)(((intptr_t)site + offset) & -(intptr_t)page);
        void *found = mmap(hint, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (found == MAP_FAILED) {
            return NULL;
        }
        if (is_in_reach(site, found)) {
            return found;
        }
        munmap(found, page);
    }
    return NULL;
}

/* Other threads may be running this code, so it stays executable. */
static bool set_writable(void *code, size_t size, bool writable)
{
    size_t offset = (uintptr_t)code % (size_t)getpagesize();
    return mprotect((char *)code - offset, offset + size,
                    PROT_READ | PROT_EXEC | (writable ? PROT_WRITE : 0)) == 0;
}

static bool finish_writing(void *code, size_t size)
{
    __builtin___clear_cache(code, (char *)code + size);
    return set_writable(code, size, false);
}

/* Trampolines share a page for as long as it has room and is in reach. */
static trampoline *make_trampoline(const char *site, const void *target)
{
    static trampoline *next;
    size_t page = (size_t)getpagesize();
    if ((uintptr_t)next % page == 0 || !is_in_reach(site, next)) {
        next = map_page_near(site, page);
    }
    if (!next || !set_writable(next, sizeof *next, true)) {
        return NULL;
    }
    *next = (trampoline){JUMP_TO_NEXT_WORD, target};
    return finish_writing(next, sizeof *next) ? next++ : NULL;
}

bool opal_common_efa_patch(void *function, const void *replacement)
{
    char *site = site_in(function);
    trampoline *jump = make_trampoline(site, replacement);
    if (!jump || !set_writable(site, sizeof(uint64_t), true)) {
        return false;
    }
    store_jump(site, jump);
    return finish_writing(site, sizeof(uint64_t));
}
