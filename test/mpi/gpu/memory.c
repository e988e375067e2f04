#include "ompi_config.h"

#include "test/mpi/gpu/gpu.h"

#if OMPI_MAJOR_VERSION > 4

#include "opal/mca/accelerator/accelerator.h"

#define ANY_DEVICE MCA_ACCELERATOR_NO_DEVICE_ID

static opal_accelerator_base_module_memcpy_fn_t uncounted;
static size_t copies;

void *gpu_allocate(size_t size)
{
    void *memory = NULL;
    CHECK_EQUAL(opal_accelerator.mem_alloc(ANY_DEVICE, &memory, size), 0);
    int device;
    uint64_t flags;
    CHECK_THAT(opal_accelerator.check_addr(memory, &device, &flags) > 0, "there is no GPU");
    return memory;
}

void gpu_free(void *memory)
{
    CHECK_EQUAL(opal_accelerator.mem_release(ANY_DEVICE, memory), 0);
}

void gpu_copy(void *to, const void *from, size_t size)
{
    CHECK_EQUAL((uncounted ? uncounted : opal_accelerator.mem_copy)(
                    ANY_DEVICE, ANY_DEVICE, to, from, size, MCA_ACCELERATOR_TRANSFER_UNSPEC),
                0);
}

static int count_copy(int to_device, int from_device, void *to, const void *from, size_t size,
                      opal_accelerator_transfer_type_t type)
{
    copies++;
    return uncounted(to_device, from_device, to, from, size, type);
}

size_t gpu_copies(void)
{
    if (!uncounted) {
        uncounted = opal_accelerator.mem_copy;
        opal_accelerator.mem_copy = count_copy;
    }
    return copies;
}

#else

#define IGNORED __attribute__((unused))
#define REFUSE() fail_at(__FILE__, __LINE__, "this case needs Open MPI 5 or later")

void *gpu_allocate(IGNORED size_t size)
{
    REFUSE();
}

void gpu_free(IGNORED void *memory)
{
    REFUSE();
}

void gpu_copy(IGNORED void *to, IGNORED const void *from, IGNORED size_t size)
{
    REFUSE();
}

size_t gpu_copies(void)
{
    REFUSE();
}

#endif
