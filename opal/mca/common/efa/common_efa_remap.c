/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * mremap for ranges that our userfaultfd subscriptions have split. A subscribed mapping does not
 * merge with its neighbours, and the kernel remaps only one at a time, so such a range is remapped
 * piece by piece. The functions that return long return an address or a negated errno.
 */
#include "opal/mca/common/efa/common_efa_memory.h"

#include "core/util/compiler.h"
#include "opal/mca/common/efa/common_efa_syscall.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

/* Another thread's subscription can split a piece between the survey and the call. */
#define TRIES 8
/* The kernel wants five mappings to spare for a move, and the ends of a range may split theirs. */
#define SPARE_MAPPINGS 8

typedef struct request {
    uintptr_t from;
    size_t old_size;
    size_t new_size;
    long flags;
    uintptr_t to;
} request;

/* The mappings in the part of a request's range that is kept. */
typedef struct pieces {
    size_t count;
    bool alike; /* but for gaps, they could be one mapping */
    bool has_gaps;
    bool sealed;  /* mseal holds one in place */
    bool unknown; /* the kernel's list could not be read */
    opal_common_efa_mapping first;
    opal_common_efa_mapping last;
} pieces;

static long ask_kernel(request remap)
{
    return enter_kernel(SYS_mremap,
                        (long[ARGUMENTS]){(long)remap.from, (long)remap.old_size,
                                          (long)remap.new_size, remap.flags, (long)remap.to});
}

static long map_anonymous(uintptr_t near, size_t size, long protection, long flags)
{
    flags |= MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return enter_kernel(SYS_mmap, (long[ARGUMENTS]){(long)near, (long)size, protection, flags, -1});
}

static void unmap(long start, size_t size)
{
    enter_kernel(SYS_munmap, (long[ARGUMENTS]){start, (long)size});
}

static uintptr_t kept_end(request remap)
{
    return remap.from + efac_min(remap.old_size, remap.new_size);
}

static const char *add_piece(opal_common_efa_mapping piece, void *context)
{
    pieces *found = context;
    if (found->count++ == 0) {
        found->first = piece;
    } else {
        found->has_gaps |= piece.start > found->last.end;
        found->alike &= piece.is_own && found->last.is_own &&
                        strcmp(piece.permissions, found->last.permissions) == 0;
    }
    size_t size = piece.end - piece.start;
    found->sealed |= ask_kernel((request){piece.start, size, size, 0, 0}) == -EPERM;
    found->last = piece;
    return NULL;
}

static bool survey(request remap, pieces *found)
{
    *found = (pieces){.alike = true};
    bool whole = !opal_common_efa_visit_mappings(remap.from, kept_end(remap), add_piece, found);
    found->has_gaps |= found->last.end < kept_end(remap);
    found->unknown = !whole && found->count == 0;
    return whole;
}

/* Quicker than a survey. Growth into the stack fails with ENOMEM, or with EFAULT if it is split. */
static bool is_one_mapping(request remap)
{
    uintptr_t in_stack = getauxval(AT_RANDOM);
    request growth = {remap.from, kept_end(remap) - remap.from, in_stack - remap.from, 0, 0};
    return remap.from < kept_end(remap) && kept_end(remap) < in_stack &&
           ask_kernel(growth) == -ENOMEM;
}

/* Only a move without a change of size may span gaps and unlike mappings, as since Linux 6.17. */
static bool can_take_apart(request remap, pieces *found)
{
    bool fixed = remap.flags & MREMAP_FIXED;
    if (!survey(remap, found) || found->count == 0 || found->first.start > remap.from) {
        return false;
    }
    return (fixed && remap.old_size == remap.new_size) || (found->alike && !found->has_gaps);
}

/*
 * Whether the process's limits let every piece move, since a half-moved range cannot be put back.
 * A trial mapping takes, and returns, as many mappings and as much memory as the move may need.
 */
static bool has_room_to_move(request remap, const pieces *found)
{
    size_t page = (size_t)getpagesize();
    size_t splits = 2 * found->count + SPARE_MAPPINGS;
    bool source_stays = remap.flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED);
    size_t size = efac_max((splits + 1) * page, source_stays ? remap.new_size : 0);
    long trial = map_anonymous(0, size, PROT_READ | PROT_WRITE, 0);
    if (trial < 0) {
        return false;
    }
    long result = 0;
    for (size_t i = 0; i < splits && result == 0; i++) {
        long protection = i % 2 ? PROT_READ : PROT_NONE;
        result = enter_kernel(SYS_mprotect,
                              (long[ARGUMENTS]){trial + (long)(i * page), (long)page, protection});
    }
    unmap(trial, size);
    return result == 0;
}

/* The last piece's share of a request, which has all the change of size. */
static request last_share(request remap, const pieces *found)
{
    size_t before = efac_max(found->last.start, remap.from) - remap.from;
    size_t after = kept_end(remap) - efac_min(found->last.end, kept_end(remap));
    return (request){remap.from + before, remap.old_size - before - after,
                     remap.new_size - before - after, remap.flags, remap.to + before};
}

/* Moves the last piece first, so that nothing has moved if the change of size is refused. */
static long move_pieces(request remap, pieces found)
{
    for (unsigned failures = 0; found.count > 0;) {
        request share = last_share(remap, &found);
        long result = ask_kernel(share);
        if (result >= 0) {
            remap.old_size = remap.new_size = share.from - remap.from;
        } else if (result != -EFAULT || ++failures == TRIES) {
            return result;
        }
        if (remap.old_size == 0) {
            break;
        }
        if (!survey(remap, &found)) {
            return -ENOMEM;
        }
    }
    return (long)remap.to;
}

/* The first piece grows to the whole size wherever there is room, and the rest move into it. */
static long grow_elsewhere(request remap, pieces found)
{
    size_t first = efac_min(found.first.end - remap.from, remap.old_size);
    size_t rest = remap.old_size - first;
    long to = ask_kernel((request){remap.from, first, remap.new_size, MREMAP_MAYMOVE, 0});
    if (to < 0 || rest == 0) {
        return to;
    }
    request move = {remap.from + first, rest, rest, MREMAP_MAYMOVE | MREMAP_FIXED,
                    (uintptr_t)to + first};
    long result = move_pieces(move, found);
    return result < 0 ? result : to;
}

static long grow(request remap, pieces found)
{
    request in_place = last_share(remap, &found);
    in_place.flags = 0;
    long result = ask_kernel(in_place);
    if (result == -ENOMEM && remap.flags & MREMAP_MAYMOVE) {
        return has_room_to_move(remap, &found) ? grow_elsewhere(remap, found) : -ENOMEM;
    }
    return result < 0 ? result : (long)remap.from;
}

/* MREMAP_DONTUNMAP, with the choice of address left open. */
static long move_anywhere(request remap, pieces found)
{
    if (!has_room_to_move(remap, &found)) {
        return -ENOMEM;
    }
    long to = map_anonymous(remap.to, remap.new_size, PROT_NONE, 0);
    remap.flags |= MREMAP_FIXED;
    remap.to = (uintptr_t)to;
    return to < 0 ? to : move_pieces(remap, found);
}

/* The kernel refuses any other MREMAP_FIXED request before it moves anything. */
static bool is_well_formed_move(request remap)
{
    long others = remap.flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED);
    bool overlaps =
        remap.from < remap.to + remap.new_size && remap.to < remap.from + remap.old_size;
    bool wraps = remap.from + remap.old_size < remap.from || remap.to + remap.new_size < remap.to;
    return remap.flags & MREMAP_MAYMOVE && !overlaps && !wraps &&
           (remap.from | remap.to) % (size_t)getpagesize() == 0 &&
           (others == 0 || (others == MREMAP_DONTUNMAP && remap.old_size == remap.new_size));
}

static bool is_mapped(uintptr_t page)
{
    return enter_kernel(SYS_msync, (long[ARGUMENTS]){(long)page, 1, MS_ASYNC}) == 0;
}

/* Maps the destination first, so that any refusal comes before a move. Pages under gaps stay. */
static long reserve_and_move(request remap, pieces found)
{
    size_t size = found.has_gaps ? found.first.end - remap.from : remap.new_size;
    long reserved = map_anonymous(remap.to, size, PROT_NONE, MAP_FIXED);
    long result = reserved < 0 ? reserved : move_pieces(remap, found);
    if (reserved >= 0 && result < 0 && remap.old_size != remap.new_size &&
        is_mapped(found.last.start)) {
        unmap(reserved, size);
    }
    return result;
}

/* MREMAP_FIXED cannot be tried first: it changes mappings even when it fails. */
static long move_to_address(request remap)
{
    if (is_one_mapping(remap)) {
        return move_pieces(remap, (pieces){.count = 1, .last.end = kept_end(remap)});
    }
    pieces found;
    if (!can_take_apart(remap, &found)) {
        return found.unknown ? -ENOMEM : ask_kernel(remap);
    }
    if (found.count == 1) {
        return move_pieces(remap, found);
    }
    if (found.sealed) {
        return -EPERM;
    }
    return has_room_to_move(remap, &found) ? reserve_and_move(remap, found) : -ENOMEM;
}

/* A request that leaves the address to the kernel changes nothing when it fails. */
static long resize_or_move(request remap)
{
    pieces found;
    long result = ask_kernel(remap);
    for (unsigned tries = 0; result == -EFAULT && tries < TRIES; tries++) {
        if (!can_take_apart(remap, &found)) {
            return found.unknown ? -ENOMEM : result;
        }
        if (found.sealed) {
            return -EPERM;
        }
        if (remap.flags & ~MREMAP_MAYMOVE) {
            return move_anywhere(remap, found);
        }
        result = grow(remap, found);
    }
    return result;
}

long opal_common_efa_remap(uintptr_t from, size_t old_size, size_t new_size, long flags,
                           uintptr_t to)
{
    size_t page = (size_t)getpagesize();
    request remap = {from, efac_align_up(old_size, page), efac_align_up(new_size, page), flags, to};
    if (!(flags & MREMAP_FIXED)) {
        return resize_or_move(remap);
    }
    /* Without an old size it duplicates a shared mapping. */
    return old_size > 0 && is_well_formed_move(remap) ? move_to_address(remap) : ask_kernel(remap);
}
