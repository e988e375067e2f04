#include "test/mpi/windows/window.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

size_t window_bytes(const struct window *window)
{
    return window->slice * (size_t)window->size;
}

static void create(struct window *window, MPI_Info info)
{
    MPI_Aint bytes = (MPI_Aint)window_bytes(window);
    if (window->flavour == FLAVOUR_ALLOCATE) {
        MPI_Win_allocate(bytes, 1, info, window->comm, &window->base, &window->win);
        return;
    }
    if (window->flavour == FLAVOUR_SHARED) {
        MPI_Win_allocate_shared(bytes, 1, info, window->comm, &window->base, &window->win);
        return;
    }
    window->base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(window->base != MAP_FAILED);
    if (window->flavour == FLAVOUR_CREATE) {
        MPI_Win_create(window->base, bytes, 1, info, window->comm, &window->win);
    } else {
        MPI_Win_create_dynamic(info, window->comm, &window->win);
        MPI_Win_attach(window->win, window->base, bytes);
    }
}

struct window window_open_on(MPI_Comm comm, enum flavour flavour, size_t slice, MPI_Info info)
{
    struct window window = {.comm = comm, .flavour = flavour, .slice = slice};
    if (flavour == FLAVOUR_SHARED) {
        MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &window.comm);
    }
    MPI_Comm_rank(window.comm, &window.rank);
    MPI_Comm_size(window.comm, &window.size);
    create(&window, info);
    memset(window.base, 0, window_bytes(&window));

    MPI_Aint start = 0;
    if (flavour == FLAVOUR_DYNAMIC) {
        MPI_Get_address(window.base, &start);
    }
    window.starts = calloc(window.size, sizeof(start));
    CHECK(window.starts != NULL);
    MPI_Allgather(&start, 1, MPI_AINT, window.starts, 1, MPI_AINT, window.comm);
    return window;
}

struct window window_open(enum flavour flavour, size_t slice)
{
    return window_open_on(MPI_COMM_WORLD, flavour, slice, MPI_INFO_NULL);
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
        CHECK_EQUAL(munmap(window->base, window_bytes(window)), 0);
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

int64_t *window_words(const struct window *window)
{
    return (int64_t *)window->base;
}

MPI_Aint window_word(const struct window *window, int target, size_t index)
{
    return window->starts[target] + (MPI_Aint)(index * sizeof(int64_t));
}

int window_next(const struct window *window)
{
    return (window->rank + 1) % window->size;
}

int window_previous(const struct window *window)
{
    return (window->rank + window->size - 1) % window->size;
}

MPI_Group window_group_of(const struct window *window, int rank)
{
    MPI_Group everyone;
    MPI_Group one;
    MPI_Comm_group(window->comm, &everyone);
    MPI_Group_incl(everyone, 1, &rank, &one);
    MPI_Group_free(&everyone);
    return one;
}

struct test window_pair(const struct window *window, int peer)
{
    return (struct test){.rank = window->rank, .peer = peer};
}

int error_class(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}
