/* SPDX-License-Identifier: BSD-3-Clause */
/* Registered packet buffers. A pool grows a slab at a time, up to its limit. */
#ifndef EFAC_SRD_BUFFERS_H
#define EFAC_SRD_BUFFERS_H

#include "core/srd/mr_cache.h"

#define EFAC_SRD_BUFFERS_MIN 8

typedef struct efac_srd_buffer {
    struct efac_srd_buffer *next;
    struct ibv_sge memory; /* the whole buffer */
    uint16_t id;
} efac_srd_buffer;

typedef struct efac_srd_slab efac_srd_slab;

typedef struct efac_srd_buffers {
    efac_srd_buffer *free;
    efac_srd_slab *slabs;
    efac_srd_buffer **by_id;
    const efac_srd_device *device;
    uint32_t count;
    uint32_t limit;
} efac_srd_buffers;

int efac_srd_buffers_init(efac_srd_buffers *pool, const efac_srd_device *device, uint32_t wanted,
                          uint32_t limit, efac_error *error);
void efac_srd_buffers_destroy(efac_srd_buffers *pool);
/*
 * Doubles the pool, deregistering idle user buffers if need be. If the device refuses even then,
 * lowers the pool's limit, so that the firmware is not asked again, and returns false.
 */
bool efac_srd_buffers_grow(efac_srd_buffers *pool, efac_mr_cache *registrations);

static inline uint8_t *efac_srd_buffer_bytes(const efac_srd_buffer *buffer)
{
    return (uint8_t *)(uintptr_t)buffer->memory.addr;
}

static inline efac_srd_buffer *efac_srd_buffer_get(efac_srd_buffers *pool)
{
    efac_srd_buffer *buffer = pool->free;
    if (buffer) {
        pool->free = buffer->next;
    }
    return buffer;
}

static inline void efac_srd_buffer_put(efac_srd_buffers *pool, efac_srd_buffer *buffer)
{
    buffer->next = pool->free;
    pool->free = buffer;
}

#endif
