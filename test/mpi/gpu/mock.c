/*
 * An accelerator component for Open MPI 5 and later. Any touch of its memory faults; the bytes lie
 * in a shadow that only its copies reach. A copy on one of ompi-efa's threads ends the process.
 */
#include "ompi_config.h"

#if OMPI_MAJOR_VERSION > 4

#include "opal/constants.h"
#include "opal/mca/accelerator/accelerator.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define IGNORED __attribute__((unused))
#define CAPACITY ((size_t)1 << 30)
#define ALIGNMENT 256

static char *memory;
static char *shadow;
static size_t used;
static size_t allocations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_ours(const void *address)
{
    return (uintptr_t)address - (uintptr_t)memory < CAPACITY;
}

static void *reachable(const void *address)
{
    return is_ours(address) ? shadow + ((const char *)address - memory) : (void *)address;
}

static void require_programs_thread(void)
{
    static _Thread_local char name[16];
    if (!name[0]) {
        pthread_getname_np(pthread_self(), name, sizeof name);
    }
    if (strncmp(name, "efa-", 4) == 0) {
        fprintf(stderr, "FAILED: the thread %s has used the GPU\n", name);
        abort();
    }
}

static int check_address(const void *address, int *device, uint64_t *flags)
{
    require_programs_thread();
    *device = 0;
    *flags = 0;
    return is_ours(address);
}

static int copy(IGNORED int to_device, IGNORED int from_device, void *to, const void *from,
                size_t size, IGNORED opal_accelerator_transfer_type_t type)
{
    require_programs_thread();
    memmove(reachable(to), reachable(from), size);
    return OPAL_SUCCESS;
}

static int copy_on_stream(int to_device, int from_device, void *to, const void *from, size_t size,
                          IGNORED opal_accelerator_stream_t *stream,
                          opal_accelerator_transfer_type_t type)
{
    return copy(to_device, from_device, to, from, size, type);
}

/* Memory is used again once all of it has been released. */
static int allocate(IGNORED int device, void **address, size_t size)
{
    pthread_mutex_lock(&lock);
    *address = size < CAPACITY - used ? memory + used : NULL;
    if (*address) {
        used += size + (ALIGNMENT - size % ALIGNMENT);
        allocations++;
    }
    pthread_mutex_unlock(&lock);
    return *address ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

static int release(IGNORED int device, IGNORED void *address)
{
    pthread_mutex_lock(&lock);
    used = --allocations > 0 ? used : 0;
    pthread_mutex_unlock(&lock);
    return OPAL_SUCCESS;
}

static int create_stream(IGNORED int device, opal_accelerator_stream_t **stream)
{
    *stream = OBJ_NEW(opal_accelerator_stream_t);
    return OPAL_SUCCESS;
}

#if OMPI_MAJOR_VERSION == 5
static int create_event(IGNORED int device, opal_accelerator_event_t **event)
#else
static int create_event(IGNORED int device, opal_accelerator_event_t **event, IGNORED bool shared)
#endif
{
    *event = OBJ_NEW(opal_accelerator_event_t);
    return OPAL_SUCCESS;
}

static int record_event(IGNORED int device, IGNORED opal_accelerator_event_t *event,
                        IGNORED opal_accelerator_stream_t *stream)
{
    return OPAL_SUCCESS;
}

static int query_event(IGNORED int device, IGNORED opal_accelerator_event_t *event)
{
    return OPAL_SUCCESS;
}

static int register_host(IGNORED int device, IGNORED void *address, IGNORED size_t size)
{
    return OPAL_SUCCESS;
}

static int unregister_host(IGNORED int device, IGNORED void *address)
{
    return OPAL_SUCCESS;
}

static int current_device(int *device)
{
    *device = 0;
    return OPAL_SUCCESS;
}

static opal_accelerator_base_module_t module = {
    .check_addr = check_address,
    .create_stream = create_stream,
    .create_event = create_event,
    .record_event = record_event,
    .query_event = query_event,
    .mem_copy_async = copy_on_stream,
    .mem_copy = copy,
    .mem_move = copy,
    .mem_alloc = allocate,
    .mem_release = release,
    .host_register = register_host,
    .host_unregister = unregister_host,
    .get_device = current_device,
};

static opal_accelerator_base_module_t *start(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    memory = mmap(NULL, CAPACITY, PROT_NONE, flags, -1, 0);
    shadow = mmap(NULL, CAPACITY, PROT_READ | PROT_WRITE, flags, -1, 0);
    return memory != MAP_FAILED && shadow != MAP_FAILED ? &module : NULL;
}

static void stop(IGNORED opal_accelerator_base_module_t *stopped)
{
    munmap(memory, CAPACITY);
    munmap(shadow, CAPACITY);
}

opal_accelerator_base_component_t mca_accelerator_mock_component = {
    .base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0, .mca_component_name = "mock"},
    .accelerator_init = start,
    .accelerator_finalize = stop,
};

#endif
