/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/buffers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

struct efac_srd_slab {
    efac_srd_slab *next;
    struct ibv_mr *mr;
    efac_srd_buffer buffers[];
};

static size_t buffer_stride(const efac_srd_device *device)
{
    return efac_align_up(device->mtu, EFAC_CACHE_LINE);
}

/* Maps separate pages, so that fork protection never hides neighbouring data from a child. */
static struct ibv_mr *map_and_register(const efac_srd_device *device, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return NULL;
    }
    struct ibv_mr *mr = ibv_reg_mr(device->pd, memory, size, IBV_ACCESS_LOCAL_WRITE);
    if (!mr) {
        int refusal = errno;
        munmap(memory, size);
        errno = refusal;
    }
    return mr;
}

static bool add_slab(efac_srd_buffers *pool, uint32_t count)
{
    size_t step = buffer_stride(pool->device);
    struct ibv_mr *mr = map_and_register(pool->device, count * step);
    if (!mr) {
        return false;
    }
    efac_srd_slab *slab = efac_alloc(sizeof *slab + count * sizeof slab->buffers[0]);
    pool->by_id = pool->by_id ? pool->by_id : efac_alloc(pool->limit * sizeof(void *));
    slab->mr = mr;
    slab->next = pool->slabs;
    pool->slabs = slab;
    for (uint32_t i = count; i-- > 0;) {
        slab->buffers[i].memory = (struct ibv_sge){
            .addr = (uintptr_t)mr->addr + i * step, .length = pool->device->mtu, .lkey = mr->lkey};
        slab->buffers[i].id = (uint16_t)(pool->count + i);
        pool->by_id[pool->count + i] = &slab->buffers[i];
        efac_srd_buffer_put(pool, &slab->buffers[i]);
    }
    pool->count += count;
    return true;
}

static int report_mr_refusal(const efac_srd_device *device, efac_error *error)
{
    const char *cause = strerror(errno);
    char limit[32] = "unlimited";
    struct rlimit locked;
    if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY) {
        snprintf(limit, sizeof limit, "%llu KiB", (unsigned long long)locked.rlim_cur / EFAC_KIB);
    }
    size_t need =
        2 * efac_align_up(EFAC_SRD_BUFFERS_MIN * buffer_stride(device), (size_t)getpagesize());
    return efac_error_set(
        error, -FI_ENOMEM,
        "cannot register packet buffers with %s: %s. The locked-memory limit is "
        "%s and a rank needs at least %zu KiB. Fix: set ulimit -l unlimited "
        "(memlock in /etc/security/limits.conf; docker run --ulimit memlock=-1). If that is not "
        "the limit, the device has used up its %u registrations or the pages that it can "
        "register: end other jobs that use it.",
        device->name, cause, limit, need / EFAC_KIB, device->max_mrs);
}

int efac_srd_buffers_init(efac_srd_buffers *pool, const efac_srd_device *device, uint32_t wanted,
                          uint32_t limit, efac_error *error)
{
    *pool = (efac_srd_buffers){.device = device, .limit = limit};
    uint32_t count = (uint32_t)efac_min(efac_max(wanted, EFAC_SRD_BUFFERS_MIN), limit);
    return add_slab(pool, count) ? 0 : report_mr_refusal(device, error);
}

bool efac_srd_buffers_grow(efac_srd_buffers *pool, efac_mr_cache *registrations)
{
    uint32_t count = (uint32_t)efac_min(pool->count, pool->limit - pool->count);
    if (count > 0 &&
        (add_slab(pool, count) || (efac_mr_cache_shed(registrations) && add_slab(pool, count)))) {
        return true;
    }
    pool->limit = pool->count;
    return false;
}

void efac_srd_buffers_destroy(efac_srd_buffers *pool)
{
    while (pool->slabs) {
        efac_srd_slab *slab = pool->slabs;
        void *memory = slab->mr->addr;
        size_t size = slab->mr->length;
        pool->slabs = slab->next;
        ibv_dereg_mr(slab->mr);
        munmap(memory, size);
        free(slab);
    }
    free(pool->by_id);
    pool->by_id = NULL;
}
