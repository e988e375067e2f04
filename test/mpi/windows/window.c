#include "test/mpi/windows/window.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static size_t bytes_of(const struct window *window)
{
    return window->slice * (size_t)window->size;
}

static void create(struct window *window)
{
    MPI_Aint bytes = (MPI_Aint)bytes_of(window);
    if (window->flavour == FLAVOUR_ALLOCATE) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, window->comm, &window->base, &window->win);
        return;
    }
    if (window->flavour == FLAVOUR_SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, window->comm, &window->base, &window->win);
        return;
    }
    window->base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(window->base != MAP_FAILED);
    if (window->flavour == FLAVOUR_CREATE) {
        MPI_Win_create(window->base, bytes, 1, MPI_INFO_NULL, window->comm, &window->win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, window->comm, &window->win);
        MPI_Win_attach(window->win, window->base, bytes);
    }
}

struct window window_open(enum flavour flavour, size_t slice)
{
    struct window window = {.comm = MPI_COMM_WORLD, .flavour = flavour, .slice = slice};
    if (flavour == FLAVOUR_SHARED) {
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &window.comm);
    }
    MPI_Comm_rank(window.comm, &window.rank);
    MPI_Comm_size(window.comm, &window.size);
    create(&window);
    memset(window.base, 0, bytes_of(&window));

    MPI_Aint start = 0;
    if (flavour == FLAVOUR_DYNAMIC) {
        MPI_Get_address(window.base, &start);
    }
    window.starts = calloc(window.size, sizeof(start));
    CHECK(window.starts != NULL);
    MPI_Allgather(&start, 1, MPI_AINT, window.starts, 1, MPI_AINT, window.comm);
    return window;
}

void window_close(struct window *window)
{
    window_meet(window);
    if (window->flavour == FLAVOUR_DYNAMIC) {
        MPI_Win_detach(window->win, window->base);
    }
    MPI_Win_free(&window->win);
    if (window->flavour == FLAVOUR_SHARED) {
        MPI_Comm_free(&window->comm);
    } else if (window->flavour != FLAVOUR_ALLOCATE) {
        CHECK_EQUAL(munmap(window->base, bytes_of(window)), 0);
    }
    free(window->starts);
}

void window_meet(const struct window *window)
{
    atomic_thread_fence(memory_order_seq_cst);
    MPI_Barrier(window->comm);
    atomic_thread_fence(memory_order_seq_cst);
}

struct message window_view(const struct window *window, int slice, const struct message *model)
{
    CHECK(model->mapping_size <= window->slice);
    struct message view = *model;
    view.mapping = window->base + slice * window->slice;
    view.buffer = view.mapping + ((uint8_t *)model->buffer - model->mapping);
    return view;
}

MPI_Aint window_place(const struct window *window, int target, int slice,
                      const struct message *model)
{
    return window->starts[target] +
           ((uint8_t *)window_view(window, slice, model).buffer - window->base);
}
