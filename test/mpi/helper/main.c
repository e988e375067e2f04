/* Tests of the helper thread, on two ranks. They meet through files, so neither needs MPI for it.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/mpi/helper/cases.h"

static bool helper_is_refused(void)
{
    return getenv("REFUSE_HELPER");
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                   void *argument)
{
    Dl_info owner;
    if (helper_is_refused() && dladdr((void *)body, &owner) &&
        strstr(owner.dli_fname, "libefacore")) {
        return EAGAIN;
    }
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, __func__);
    return real(thread, attributes, body, argument);
}

static const struct test_case *find_case(const char *name)
{
    const struct test_case *const lists[] = {computing_cases, thread_cases};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const struct test_case *each = lists[i]; each->name; each++) {
            if (strcmp(each->name, name) == 0) {
                return each;
            }
        }
    }
    fail_at(__FILE__, __LINE__, "there is no case '%s'", name);
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("Usage: [LEVEL=0..3] helper-tests SCRATCH_DIRECTORY CASE...\n", stderr);
        return EXIT_FAILURE;
    }
    const int levels[] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED,
                          MPI_THREAD_MULTIPLE};
    const char *chosen = getenv("LEVEL");
    int level = levels[chosen ? strtoul(chosen, NULL, 10) % COUNT_OF(levels) : 0];
    struct test test = {0};
    MPI_Init_thread(NULL, NULL, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &test.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &test.size);
    CHECK_EQUAL(test.size, 2);
    test.peer = !test.rank;
    test.sender = test.rank == 0;
    test.receiver = test.rank == 1;
    marker_set_directory(argv[1]);
    counters_open();
    for (int i = 2; i < argc; i++) {
        check_set_case(argv[i]);
        marker_next_case();
        MPI_Barrier(MPI_COMM_WORLD);
        find_case(argv[i])->run(&test);
    }
    counters_close();
    MPI_Finalize();
    printf("rank %d passed\n", test.rank);
    return EXIT_SUCCESS;
}
