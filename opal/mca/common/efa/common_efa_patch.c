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
static void store_jump(char *site, const char *to)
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

static void store_jump(char *site, const char *to)
{
    uint32_t instructions = (uint32_t)(((intptr_t)to - (intptr_t)site) / 4);
    __atomic_store_n((uint32_t *)site, BRANCH | (instructions & BRANCH_DISTANCE_MASK),
                     __ATOMIC_RELEASE);
}
#endif

#define PLACES_PER_SIDE 128
#define STEP (REACH / PLACES_PER_SIDE)

/* Looks below the site first, since the room above the libraries is the stack's. */
static char *map_page_near(const char *site, size_t page)
{
    for (int64_t place = 1; place < 2 * PLACES_PER_SIDE; place++) {
        int64_t offset = STEP * (place < PLACES_PER_SIDE ? -place : place - PLACES_PER_SIDE);
        void *hint = (void *)(((intptr_t)site + offset) & -(intptr_t)page);
        char *found = mmap(hint, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (found == MAP_FAILED) {
            return NULL;
        }
        int64_t distance = (intptr_t)found - (intptr_t)site;
        if (distance > STEP - REACH && distance < REACH - STEP) {
            return found;
        }
        munmap(found, page);
    }
    return NULL;
}

bool opal_common_efa_patch(void *function, const void *replacement)
{
    size_t page = (size_t)getpagesize();
    char *site = site_in(function);
    char *trampoline = map_page_near(site, page);
    if (!trampoline) {
        return false;
    }
    const uint64_t long_jump[] = {JUMP_TO_NEXT_WORD, (uintptr_t)replacement};
    memcpy(trampoline, long_jump, sizeof long_jump);
    __builtin___clear_cache(trampoline, trampoline + sizeof long_jump);

    char *code = site - (uintptr_t)site % page;
    size_t size = (size_t)(site - code) + sizeof(uint64_t);
    if (mprotect(trampoline, page, PROT_READ | PROT_EXEC) != 0 ||
        mprotect(code, size, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
        munmap(trampoline, page);
        return false;
    }
    store_jump(site, trampoline);
    __builtin___clear_cache(site, site + sizeof(uint64_t));
    return mprotect(code, size, PROT_READ | PROT_EXEC) == 0;
}
