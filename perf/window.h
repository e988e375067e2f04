/* What the one-sided benchmarks share. */
#ifndef PERF_WINDOW_H
#define PERF_WINDOW_H

#include <mpi.h>

#include "perf/bench.h"

/* A window on `bytes` of the rank's `in` buffer, with every rank locked until it is closed. */
static inline MPI_Win bench_open_window(const struct bench *bench, size_t bytes)
{
    MPI_Win window;
    MPI_Win_create(bench->in, (MPI_Aint)bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    return window;
}

static inline void bench_close_window(MPI_Win *window)
{
    MPI_Win_unlock_all(*window);
    MPI_Win_free(window);
}

static inline void bench_put(const struct bench *bench, MPI_Win window, int slot)
{
    const uint8_t *source = bench_slot(bench, bench->out, slot);
    MPI_Put(source, (int)bench->size, MPI_CHAR, bench->peer, source - bench->out, (int)bench->size,
            MPI_CHAR, window);
}

#endif
