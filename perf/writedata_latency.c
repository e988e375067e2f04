/* Half the round trip of a ping-pong of puts, each awaited through btl_efa_notified_bytes. */
#include <stdio.h>
#include <stdlib.h>

#include "perf/window.h"

struct arrivals {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    unsigned long long awaited;
};

static bool puts_notify(void)
{
    int index;
    int count;
    MPI_T_cvar_handle handle;
    long long value = 0; /* room for whichever type Open MPI gives a switch */
    if (MPI_T_cvar_get_index("btl_efa_put_notify", &index) == MPI_SUCCESS &&
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) == MPI_SUCCESS) {
        MPI_T_cvar_read(handle, &value);
        MPI_T_cvar_handle_free(&handle);
    }
    return value != 0;
}

static void open_arrivals(struct arrivals *arrivals)
{
    int provided;
    int index;
    int count;
    *arrivals = (struct arrivals){0};
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&arrivals->session);
    if (!puts_notify() ||
        MPI_T_pvar_get_index("btl_efa_notified_bytes", MPI_T_PVAR_CLASS_COUNTER, &index) !=
            MPI_SUCCESS ||
        MPI_T_pvar_handle_alloc(arrivals->session, index, NULL, &arrivals->handle, &count) !=
            MPI_SUCCESS) {
        fputs("writedata_latency: puts do not notify their targets. Fix: give mpirun --mca mtl efa "
              "--mca btl_efa_put_notify 1.\n",
              stderr);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

static void await_put(const struct bench *bench, struct arrivals *arrivals, int iteration)
{
    arrivals->awaited += bench->size;
    for (unsigned long long arrived = 0; arrived < arrivals->awaited;) {
        MPI_T_pvar_read(arrivals->session, arrivals->handle, &arrived);
    }
    if (bench->check) {
        bench_verify(bench, iteration);
    }
}

static void put(const struct bench *bench, MPI_Win window, int iteration)
{
    if (bench->check) {
        MPI_Win_flush_local(bench->peer, window);
        bench_fill(bench, iteration);
    }
    bench_put(bench, window, 0);
}

static double ping_pong(const struct bench *bench)
{
    static struct arrivals arrivals; /* one count runs through all sizes */
    if (!arrivals.session) {
        open_arrivals(&arrivals);
    }
    if (bench->size == 0) {
        fputs("writedata_latency: Open MPI drops an empty put. Fix: start -m at 1.\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    MPI_Win window = bench_open_window(bench, bench->size);
    double start = 0;
    for (int iteration = -bench->warmup; iteration < bench->iterations; iteration++) {
        start = iteration == 0 ? MPI_Wtime() : start;
        if (bench->sender) {
            put(bench, window, iteration);
        }
        await_put(bench, &arrivals, iteration);
        if (!bench->sender) {
            put(bench, window, iteration);
        }
    }
    double seconds = MPI_Wtime() - start;
    bench_close_window(&window);
    return seconds;
}

int main(int argc, char **argv)
{
    return bench_latency_main(argc, argv, "writedata_latency",
                              "Latency of a put that notifies its target", false, ping_pong);
}
