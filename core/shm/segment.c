/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/shm/segment.h"

#include "core/util/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

/* The limit on a node's segments together. Each rank still gets its queue and two small rings. */
#define NODE_BUDGET (30 * EFAC_MIB)
#define RING_SIZE_MIN (64 * EFAC_KIB)
/*
 * Twice a core's L2. Lines that have left the private caches pass between cores several times as
 * fast as those that must be snooped out of one.
 */
#define RING_SIZE_MAX (2 * EFAC_MIB)
#define RING_SIZE_USUAL (256 * EFAC_KIB)
#define RINGS_MIN 2
#define RINGS_PER_BUDGET 64
#define PAGE_SIZE_MIN (4 * EFAC_KIB)
#define PID_NAMESPACE "/proc/self/ns/pid"

typedef struct layout {
    uint32_t ring_count;
    uint32_t ring_size;
} layout;

static size_t segment_size(layout shape)
{
    return sizeof(efac_shm_segment) + shape.ring_count * efac_shm_ring_stride(shape.ring_size);
}

static size_t size_of(const efac_shm_segment *segment)
{
    return segment_size((layout){segment->ring_count, segment->ring_size});
}

/*
 * Maps large rings now, or their page faults would slow thousands of messages. A read fault maps
 * nearby pages too. Skips the last ring, which with so few ranks is left for sends to self.
 */
static void map_large_rings(efac_shm_segment *segment)
{
    for (unsigned ring = 0; segment->ring_size > RING_SIZE_USUAL && ring + 1 < segment->ring_count;
         ring++) {
        const volatile uint8_t *bytes = efac_shm_ring_bytes(segment, ring);
        for (size_t offset = 0; offset < segment->ring_size; offset += PAGE_SIZE_MIN) {
            (void)bytes[offset];
        }
    }
}

/* The system's System V limits, and what is left of them. */
typedef struct limits {
    struct shminfo most;
    size_t free_pages;
    size_t free_segments;
} limits;

/* If the system does not report its limits, assumes that there are none. */
static limits read_limits(void)
{
    limits found;
    struct shm_info used;
    if (shmctl(0, IPC_INFO, (void *)&found.most) < 0 || shmctl(0, SHM_INFO, (void *)&used) < 0) {
        return (limits){{.shmmax = SIZE_MAX}, SIZE_MAX, SIZE_MAX};
    }
    found.free_pages = found.most.shmall - efac_min(used.shm_tot, found.most.shmall);
    found.free_segments = found.most.shmmni - efac_min((size_t)used.used_ids, found.most.shmmni);
    return found;
}

/* One rank's share of what is left, or the first ranks to start would leave the last nothing. */
static size_t allowed_size(size_t local_ranks)
{
    limits system = read_limits();
    size_t page = (size_t)getpagesize();
    size_t pages = efac_min(system.free_pages / local_ranks, SIZE_MAX / page);
    return efac_min(pages * page, system.most.shmmax);
}

static layout choose_layout(size_t local_ranks, size_t ring_size, size_t allowed)
{
    size_t budget = efac_min(NODE_BUDGET / local_ranks, allowed);
    layout shape = {(uint32_t)efac_min(local_ranks, EFAC_SHM_RINGS_MAX), (uint32_t)ring_size};
    while (segment_size(shape) > budget && shape.ring_size > RING_SIZE_MIN) {
        shape.ring_size /= 2;
    }
    while (shape.ring_count > 0 &&
           segment_size(shape) > (shape.ring_count > RINGS_MIN ? budget : allowed)) {
        shape.ring_count--;
    }
    return shape;
}

static uint64_t namespace_id(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

/* Keeps rings small beside the unexpected budget: a throttled sender's ring adds to that budget. */
static size_t largest_ring(unsigned local_ranks, size_t unexpected_budget)
{
    size_t size = local_ranks > 1 ? RING_SIZE_MAX : RING_SIZE_USUAL;
    while (size > RING_SIZE_USUAL && size > unexpected_budget / RINGS_PER_BUDGET) {
        size /= 2;
    }
    return size;
}

/* If a segment with rings is refused, tries one without: the queue alone can carry everything. */
static void *create_largest(unsigned local_ranks, size_t unexpected_budget, layout *shape,
                            int32_t *segment_id)
{
    *shape = choose_layout(efac_max(local_ranks, RINGS_MIN),
                           largest_ring(local_ranks, unexpected_budget), allowed_size(local_ranks));
    void *memory = efac_shared_create(segment_size(*shape), segment_id);
    if (!memory && shape->ring_count > 0) {
        shape->ring_count = 0;
        memory = efac_shared_create(segment_size(*shape), segment_id);
    }
    return memory;
}

static int report_limit(efac_error *error, const char *name, size_t limit, size_t need,
                        const char *unit)
{
    return efac_error_set(
        error, -FI_ENOMEM,
        "cannot make a shared-memory segment: kernel.%s is %zu, and this job "
        "needs %zu %s. Fix: raise it with sysctl (ipcs -m shows what else is in "
        "use), or pass --mca mtl_efa_shm 0 to use the device within the node too.",
        name, limit, need, unit);
}

static int report_shm_refusal(size_t size, size_t local_ranks, efac_error *error)
{
    int refusal = errno;
    limits system = read_limits();
    size_t pages = efac_divide_up(size, (size_t)getpagesize());
    if (refusal == EINVAL && size > system.most.shmmax) {
        return report_limit(error, "shmmax", system.most.shmmax, size, "bytes in one segment");
    }
    if (refusal == ENOSPC && pages > system.free_pages) {
        return report_limit(error, "shmall", system.most.shmall, pages * local_ranks,
                            "pages on this node");
    }
    if (refusal == ENOSPC && system.free_segments == 0) {
        return report_limit(error, "shmmni", system.most.shmmni, local_ranks,
                            "segments on this node");
    }
    return efac_error_set(error, -FI_ENOMEM,
                          "cannot make a shared-memory segment of %zu bytes: %s. Fix: free some "
                          "memory and allow System V shared memory (see ipcs -l), or pass --mca "
                          "mtl_efa_shm 0 to use the device within the node too.",
                          size, strerror(refusal));
}

int efac_shm_segment_create(uint64_t owner_id, unsigned local_ranks, size_t unexpected_budget,
                            bool shared, efac_shm_segment **segment, int32_t *segment_id,
                            efac_error *error)
{
    layout shape = choose_layout(1, RING_SIZE_USUAL, SIZE_MAX);
    *segment_id = EFAC_SHM_NO_SEGMENT;
    efac_shm_segment *made =
        shared ? create_largest(local_ranks, unexpected_budget, &shape, segment_id)
               : efac_alloc_pages(segment_size(shape));
    if (!made) {
        return report_shm_refusal(segment_size(shape), local_ranks, error);
    }
    made->owner_id = owner_id;
    made->owner_address = (uintptr_t)made;
    made->owner_pid_namespace = namespace_id(PID_NAMESPACE);
    made->owner_pid = getpid();
    made->ring_count = shape.ring_count;
    made->ring_size = shape.ring_size;
    map_large_rings(made);
    *segment = made;
    return 0;
}

void efac_shm_segment_destroy(efac_shm_segment *segment, int32_t segment_id)
{
    atomic_store_explicit(&segment->closed, true, memory_order_release);
    if (segment_id == EFAC_SHM_NO_SEGMENT) {
        munmap(segment, size_of(segment));
    } else {
        efac_shm_segment_detach(segment);
    }
}

static bool is_segment_of(const efac_shm_segment *segment, int32_t segment_id, uint64_t owner_id)
{
    struct shmid_ds status;
    return shmctl(segment_id, IPC_STAT, &status) == 0 && status.shm_segsz >= sizeof *segment &&
           segment->owner_id == owner_id && segment->ring_count <= EFAC_SHM_RINGS_MAX &&
           status.shm_segsz >= size_of(segment);
}

int efac_shm_segment_attach(int32_t segment_id, uint64_t owner_id, efac_shm_segment **segment,
                            efac_error *error)
{
    efac_shm_segment *attached = efac_shared_attach(segment_id);
    if (!attached && errno != EINVAL && errno != EIDRM) {
        return efac_error_set(error, -FI_EACCES,
                              "cannot attach the peer's shared memory: %s. Fix: run all ranks as "
                              "one user, or pass --mca mtl_efa_shm 0.",
                              strerror(errno));
    }
    if (attached && is_segment_of(attached, segment_id, owner_id)) {
        map_large_rings(attached);
        *segment = attached;
        return 0;
    }
    if (attached) {
        efac_shm_segment_detach(attached);
    }
    return efac_error_set(error, -FI_ENOENT,
                          "the peer's shared memory is gone. Fix: find out why that rank ended; it "
                          "must receive its messages before MPI_Finalize.");
}

void efac_shm_segment_detach(efac_shm_segment *segment)
{
    efac_shared_detach(segment);
}

void efac_shm_segment_stop_reading(efac_shm_segment *segment)
{
    atomic_store_explicit(&segment->stopped_reading, true, memory_order_release);
}

bool efac_shm_owner_reads(efac_shm_segment *segment)
{
    return !atomic_load_explicit(&segment->stopped_reading, memory_order_acquire) &&
           (kill(segment->owner_pid, 0) == 0 || errno != ESRCH ||
            segment->owner_pid_namespace != namespace_id(PID_NAMESPACE));
}

static void read_prefix(const char *path, char *text, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return;
    }
    if (read(file, text, size) < 0) {
        text[0] = '\0';
    }
    close(file);
}

uint64_t efac_shm_node_id(void)
{
    struct {
        char host[72];
        char boot[40];
    } facts = {0};
    gethostname(facts.host, sizeof facts.host - 1);
    read_prefix("/proc/sys/kernel/random/boot_id", facts.boot, sizeof facts.boot);

    uint64_t hash = 0;
    for (const uint8_t *byte = (const uint8_t *)&facts; byte < (const uint8_t *)(&facts + 1);
         byte++) {
        hash = (hash ^ hash >> 32 ^ *byte) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return hash ^ (uint32_t)namespace_id("/proc/self/ns/ipc");
}
