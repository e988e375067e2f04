/* What a registration costs: a firmware command, and more for each page. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/util/clock.h"
#include "tools/probe/figures.h"
#include "tools/probe/probe.h"
#include "tools/probe/samples.h"

enum {
    LARGE_BYTES = 4 << 20
};

static double time_one_size(struct ibv_pd *pd, void *memory, size_t bytes)
{
    struct samples samples = {0};
    while (samples_wanted(&samples)) {
        int64_t start_ns = efac_now_ns();
        struct ibv_mr *mr = ibv_reg_mr(pd, memory, bytes, IBV_ACCESS_LOCAL_WRITE);
        require(mr != NULL, "register 4 MiB");
        samples_add(&samples, start_ns);
        ibv_dereg_mr(mr);
    }
    return samples_time(&samples);
}

/* The pages are small and present, as those of a buffer in use commonly are. */
void time_registration(struct ibv_context *context)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t further_pages = LARGE_BYTES / page - 1;
    struct ibv_pd *pd = ibv_alloc_pd(context);
    require(pd != NULL, "allocate a protection domain");
    void *memory =
        mmap(NULL, LARGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "allocate 4 MiB");
    madvise(memory, LARGE_BYTES, MADV_NOHUGEPAGE);
    memset(memory, 1, LARGE_BYTES);

    double one = time_one_size(pd, memory, page);
    double each = (time_one_size(pd, memory, LARGE_BYTES) - one) / (double)further_pages;
    print_figure("command", one - each);
    print_figure("page", each);
    munmap(memory, LARGE_BYTES);
    ibv_dealloc_pd(pd);
}
