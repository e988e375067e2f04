/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/util/copy.h"

void efac_copy_in_pieces(void *destination, const void *source, size_t size)
{
    for (size_t done = 0; done < size; done += EFAC_COPY_PIECE) {
        size_t piece = efac_min(size - done, EFAC_COPY_PIECE);
        /* Knowing a bound, the compiler would expand the call into that very instruction. */
        __asm__("" : "+r"(piece));
        memcpy((uint8_t *)destination + done, (const uint8_t *)source + done, piece);
    }
}
