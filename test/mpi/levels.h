/* What a process holds, for tests that it does not grow. */
#ifndef TEST_MPI_LEVELS_H
#define TEST_MPI_LEVELS_H

#include <stdint.h>

/* The job needs without_thread_caches, of launch.sh. */
int64_t heap_bytes(void);
/* Those whose line of /proc/self/maps holds this text. */
int64_t mappings_named(const char *text);

#endif
