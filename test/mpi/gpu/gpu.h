/* Tests of GPU buffers. They reach the GPU through Open MPI, so a mock or a real one will do. */
#ifndef TEST_MPI_GPU_H
#define TEST_MPI_GPU_H

#include "test/mpi/harness.h"

extern int world_rank;
extern int world_size;

/* ---- memory.c ---- */

void *gpu_allocate(size_t size);
void gpu_free(void *memory);
/* Either side may be host memory. It is not counted. */
void gpu_copy(void *to, const void *from, size_t size);
/* The copies that Open MPI and ompi-efa have made since the first call of this. */
size_t gpu_copies(void);

/* ---- compare.c ---- */

/* Each buffer has room for `count` elements for every rank. */
typedef struct arguments {
    void *in;
    void *out;
    int count;
    MPI_Datatype type; /* of integers */
    MPI_Op sum;
    int left;
    int right;
} arguments;

typedef struct call {
    const char *name;
    void (*run)(const arguments *with);
} call;

/* Each call must leave in GPU buffers what it leaves in host buffers, the gaps included. */
void compare_with_host(const call *calls, size_t count);
/* For MPI_BOTTOM: joins the buffer with two more, such as on the stack and in the program's data.
 */
MPI_Datatype at_addresses(const arguments *with, void *buffer, int *header, short *trailer);

/* ---- The cases ---- */

void case_messages(void);
void case_truncation(void);
void case_collectives(void);
void case_windows(void);
void case_files(void);
void case_ompio(void);
void case_errors(void);
void case_copies(void);
void case_fast_path(void);
void case_computing(void);

#endif
