/* SPDX-License-Identifier: BSD-3-Clause */
/* Moves payload between the address spaces of any two processes. */
#ifndef SOFTEFA_DMA_H
#define SOFTEFA_DMA_H

#include "fabric.h"

struct region {
    struct context *owner; /* NULL for the memory of the device itself */
    uint64_t address;
    uint32_t length;
};

/* Both lists must hold that many bytes. False if an owner is, or is now, dead. */
bool dma_copy(const struct region *to, const struct region *from, uint32_t bytes);

/* Reads memory that need not be registered, or mapped; false if it is not all there. */
bool dma_peek(struct region from, void *to);

#endif
