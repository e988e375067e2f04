/* One payload sent in every way that MPI offers. */
#ifndef TEST_MPI_TRANSFER_H
#define TEST_MPI_TRANSFER_H

#include "test/mpi/message.h"

enum send_mode {
    MODE_STANDARD,
    MODE_SYNCHRONOUS,
    MODE_BUFFERED,
    MODE_READY,
    MODE_COUNT
};

enum call {
    CALL_BLOCKING,
    CALL_NONBLOCKING,
    CALL_PERSISTENT,
    CALL_COUNT
};

typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int request_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

struct send_calls {
    const char *name;
    blocking_send *blocking;
    request_send *nonblocking;
    request_send *persistent;
};

extern const struct send_calls send_calls[MODE_COUNT];

struct transfer {
    enum send_mode mode;
    size_t bytes;
    struct shape send_shape;
    struct shape recv_shape;
    bool restart_buffered; /* see restart_cases; the other modes are always restarted */
};

/* Sends it by the mode's blocking, nonblocking and persistent (restarted) calls, each with the
 * receive posted before and after the message arrives, as far as MPI allows. */
void transfer_every_way(const struct test *test, const struct transfer *transfer);

#endif
