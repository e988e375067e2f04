/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/shm/segment.h"

#include "core/util/map.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <unistd.h>

/* What a node's ranks use together, as long as each still gets its queue and two small rings. */
#define NODE_BUDGET (30 * EFAC_MIB)
#define RING_SIZE_MIN (64 * EFAC_KIB)
#define RING_SIZE_MAX (256 * EFAC_KIB)
#define RINGS_MIN 2

typedef struct layout {
    uint32_t ring_count;
    uint32_t ring_size;
} layout;

static size_t segment_size(layout shape)
{
    return sizeof(efac_shm_segment) + shape.ring_count * (shape.ring_size + EFAC_SHM_OVERRUN);
}

size_t efac_shm_segment_size(const efac_shm_segment *segment)
{
    return segment_size((layout){segment->ring_count, segment->ring_size});
}

static layout choose_layout(size_t local_ranks)
{
    size_t budget = NODE_BUDGET / local_ranks;
    layout shape = {(uint32_t)efac_min(local_ranks, EFAC_SHM_RINGS_MAX), RING_SIZE_MAX};
    while (segment_size(shape) > budget && shape.ring_size > RING_SIZE_MIN) {
        shape.ring_size /= 2;
    }
    while (segment_size(shape) > budget && shape.ring_count > RINGS_MIN) {
        shape.ring_count--;
    }
    return shape;
}

static void *attach(int32_t segment_id)
{
    void *memory = shmat(segment_id, NULL, 0);
    return memory == (void *)-1 ? NULL : memory;
}

/* shmget charges the whole size at once, so touching a page later cannot raise SIGBUS. */
static void *create_shared(size_t size, int32_t *segment_id)
{
    *segment_id = shmget(IPC_PRIVATE, size, IPC_CREAT | S_IRUSR | S_IWUSR);
    if (*segment_id < 0) {
        return NULL;
    }
    void *memory = attach(*segment_id);
    int attach_errno = errno;
    shmctl(*segment_id, IPC_RMID, NULL);
    errno = attach_errno;
    return memory;
}

static void *create_private(size_t size, int32_t *segment_id)
{
    *segment_id = EFAC_SHM_NO_SEGMENT;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

int efac_shm_segment_create(uint64_t owner_id, unsigned local_ranks, bool shared,
                            efac_shm_segment **segment, int32_t *segment_id, efac_error *error)
{
    layout shape = choose_layout(shared ? efac_max(local_ranks, RINGS_MIN) : 1);
    size_t size = segment_size(shape);
    efac_shm_segment *made = (shared ? create_shared : create_private)(size, segment_id);
    if (!made) {
        return efac_error_set(error, -FI_ENOMEM,
                              "cannot make a shared-memory segment of %zu bytes: %s. Fix: raise "
                              "kernel.shmmax, kernel.shmall and kernel.shmmni (see ipcs -l), or "
                              "pass --mca mtl_efa_shm 0 to use the device within the node too.",
                              size, strerror(errno));
    }
    made->owner_id = owner_id;
    made->owner_address = (uintptr_t)made;
    made->owner_pid = getpid();
    made->ring_count = shape.ring_count;
    made->ring_size = shape.ring_size;
    *segment = made;
    return 0;
}

void efac_shm_segment_destroy(efac_shm_segment *segment, int32_t segment_id)
{
    atomic_store_explicit(&segment->closed, true, memory_order_release);
    if (segment_id == EFAC_SHM_NO_SEGMENT) {
        munmap(segment, efac_shm_segment_size(segment));
    } else {
        efac_shm_segment_detach(segment);
    }
}

static bool is_segment_of(const efac_shm_segment *segment, int32_t segment_id, uint64_t owner_id)
{
    struct shmid_ds status;
    return shmctl(segment_id, IPC_STAT, &status) == 0 && status.shm_segsz >= sizeof *segment &&
           segment->owner_id == owner_id && segment->ring_count <= EFAC_SHM_RINGS_MAX &&
           status.shm_segsz >= efac_shm_segment_size(segment);
}

int efac_shm_segment_attach(int32_t segment_id, uint64_t owner_id, efac_shm_segment **segment,
                            efac_error *error)
{
    efac_shm_segment *attached = attach(segment_id);
    if (!attached && errno != EINVAL && errno != EIDRM) {
        return efac_error_set(error, -FI_EACCES,
                              "cannot attach its shared memory: %s. Fix: run all ranks as one "
                              "user, or pass --mca mtl_efa_shm 0.",
                              strerror(errno));
    }
    if (attached && is_segment_of(attached, segment_id, owner_id)) {
        *segment = attached;
        return 0;
    }
    if (attached) {
        efac_shm_segment_detach(attached);
    }
    return efac_error_set(error, -FI_ENOENT,
                          "its shared memory is gone. Fix: find out why that rank ended; it must "
                          "receive its messages before MPI_Finalize.");
}

void efac_shm_segment_detach(efac_shm_segment *segment)
{
    shmdt(segment);
}

void efac_shm_segment_stop_reading(efac_shm_segment *segment)
{
    atomic_store_explicit(&segment->deaf, true, memory_order_release);
}

bool efac_shm_owner_reads(efac_shm_segment *segment)
{
    return !atomic_load_explicit(&segment->deaf, memory_order_acquire) &&
           (kill(segment->owner_pid, 0) == 0 || errno != ESRCH);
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
        uint64_t ipc_namespace;
        char host[72];
        char boot[40];
        uint64_t half;
    } facts = {0};
    struct stat ipc;
    if (stat("/proc/self/ns/ipc", &ipc) == 0) {
        facts.ipc_namespace = ipc.st_ino;
    }
    gethostname(facts.host, sizeof facts.host - 1);
    read_prefix("/proc/sys/kernel/random/boot_id", facts.boot, sizeof facts.boot);

    uint64_t low = efac_hash_words(&facts, sizeof facts);
    facts.half = 1;
    return (uint64_t)efac_hash_words(&facts, sizeof facts) << 32 | low;
}
