/* Puts made on Open MPI's BTL interface itself, so that nothing of an osc component is counted. */
#ifndef PERF_BTL_PUT_H
#define PERF_BTL_PUT_H

#include <stddef.h>

/* Collective over two ranks. Each exposes `buffer`, which is also the source of its own puts. */
void btl_put_open(void *buffer, size_t size);
/* From this offset of our buffer to the same of the other rank's. */
void btl_put(size_t offset, size_t size);
void btl_put_flush(void);
void btl_put_close(void);

#endif
