/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The core's callbacks for datatypes. Evenly spaced words, such as a matrix's column, are copied
 * here, since Open MPI 4.1's convertor calls memcpy for each. The convertor gets all the rest.
 */
#include "opal/mca/common/efa/common_efa_compat.h"

#include "opal/datatype/opal_datatype_internal.h"

/* Shorter rows would not repay the division that finds each. */
#define ROW_WORDS_MIN 8

typedef uint64_t word_pair __attribute__((vector_size(16)));

/* Rows of words of 4, 8 or 16 bytes. Addresses are integers, as MPI_BOTTOM is null. */
typedef struct word_grid {
    uintptr_t first;
    size_t word_size;
    size_t row_words;
    ptrdiff_t word_stride;
    ptrdiff_t row_stride;
} word_grid;

/* The answer holds for the whole message, so the convertor never sees a part of one. */
EFAC_INLINE bool find_grid(const opal_convertor_t *convertor, word_grid *grid)
{
    if ((convertor->flags & (CONVERTOR_HOMOGENEOUS | CONVERTOR_NO_OP)) != CONVERTOR_HOMOGENEOUS ||
        opal_common_efa_is_on_gpu(convertor) || convertor->use_desc->used != 1) {
        return false;
    }
    const ddt_elem_desc_t *run = &convertor->use_desc->desc[0].elem;
    ptrdiff_t extent = convertor->pDesc->ub - convertor->pDesc->lb;
    size_t size = run->blocklen * opal_datatype_basicDatatypes[run->common.type]->size;
    *grid = (word_grid){.first = (uintptr_t)convertor->pBaseBuf + (uintptr_t)run->disp,
                        .word_size = size,
                        .row_words = run->count > 1 ? run->count : convertor->count,
                        .word_stride = run->count > 1 ? run->extent : extent,
                        .row_stride = extent};
    return (size == 4 || size == 8 || size == 16) && grid->row_words >= ROW_WORDS_MIN;
}

EFAC_INLINE void copy_word(uintptr_t word, uint8_t *packed, size_t size, bool packs)
{
    memcpy(packs ? packed : (void *)word, packs ? (void *)word : packed, size);
}

/* Stores are scarcer than loads, so two words of 8 bytes share one. */
EFAC_INLINE void pack_pairs(uintptr_t word, ptrdiff_t stride, uint8_t *packed, size_t pairs)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < pairs; i++, word += 2 * (uintptr_t)stride) {
        uint64_t first, second;
        memcpy(&first, (void *)word, sizeof first);
        memcpy(&second, (void *)(word + (uintptr_t)stride), sizeof second);
        memcpy(packed + i * sizeof(word_pair), &(word_pair){first, second}, sizeof(word_pair));
    }
}

EFAC_INLINE void copy_row(uintptr_t word, ptrdiff_t stride, uint8_t *packed, size_t words,
                          size_t word_size, bool packs)
{
    size_t pairs = packs && word_size == 8 ? words / 2 : 0;
    pack_pairs(word, stride, packed, pairs);
    word += 2 * pairs * (uintptr_t)stride;
#pragma GCC unroll 8
    for (size_t i = 2 * pairs; i < words; i++, word += (uintptr_t)stride) {
        copy_word(word, packed + i * word_size, word_size, packs);
    }
}

/* Copies `size` bytes from `position` in the message. `word_size` and `packs` are constants. */
EFAC_INLINE void copy_span(const word_grid *grid, size_t position, uint8_t *packed, size_t size,
                           size_t word_size, bool packs)
{
    for (size_t done = 0, part; done < size; done += part, position += part) {
        size_t row = position / word_size / grid->row_words;
        size_t column = position / word_size % grid->row_words;
        size_t within = position % word_size;
        uintptr_t word =
            grid->first + row * (uintptr_t)grid->row_stride + column * (uintptr_t)grid->word_stride;
        if (within > 0 || size - done < word_size) {
            part = efac_min(size - done, word_size - within);
            copy_word(word + within, packed + done, part, packs);
        } else {
            size_t words = efac_min((size - done) / word_size, grid->row_words - column);
            copy_row(word, grid->word_stride, packed + done, words, word_size, packs);
            part = words * word_size;
        }
    }
}

/* Of the convertor's state only the position moves, which a restart resets. */
EFAC_INLINE size_t copy_next(opal_convertor_t *convertor, const word_grid *grid, uint8_t *packed,
                             size_t size, bool packs)
{
    size_t position = convertor->bConverted;
    size = efac_min(size, convertor->local_size - position);
    convertor->bConverted += size;
    if (grid->word_size == 4) {
        copy_span(grid, position, packed, size, 4, packs);
    } else if (grid->word_size == 8) {
        copy_span(grid, position, packed, size, 8, packs);
    } else {
        copy_span(grid, position, packed, size, 16, packs);
    }
    return size;
}

size_t opal_common_efa_pack(void *packer, void *to, size_t size)
{
    word_grid grid;
    return size > 0 && find_grid(packer, &grid) ? copy_next(packer, &grid, to, size, true)
                                                : opal_common_efa_convertor_pack(packer, to, size);
}

size_t opal_common_efa_unpack(void *packer, const void *from, size_t size, bool last)
{
    word_grid grid;
    return size > 0 && find_grid(packer, &grid)
               ? copy_next(packer, &grid, (uint8_t *)from, size, false)
               : opal_common_efa_convertor_unpack(packer, from, size, last);
}
