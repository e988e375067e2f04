/* Point-to-point calls and packing. Each rank sends to the right. */
#include <stdlib.h>

#include "test/mpi/gpu/gpu.h"

#define WORLD MPI_COMM_WORLD
#define SENT with->in, with->count, with->type, with->right, 0, WORLD
#define RECEIVED with->out, with->count, with->type, with->left, 0, WORLD

static int bytes_of(const arguments *with)
{
    int size;
    MPI_Type_size(with->type, &size);
    return size * with->count;
}

static void send_to_posted(const arguments *with, __typeof__(MPI_Send) *send)
{
    MPI_Request receive;
    MPI_Irecv(RECEIVED, &receive);
    MPI_Barrier(WORLD);
    send(SENT);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
}

static void standard(const arguments *with)
{
    send_to_posted(with, MPI_Send);
}

static void synchronous(const arguments *with)
{
    send_to_posted(with, MPI_Ssend);
}

static void buffered(const arguments *with)
{
    int size = bytes_of(with) + MPI_BSEND_OVERHEAD;
    void *attached = malloc((size_t)size);
    MPI_Buffer_attach(attached, size);
    send_to_posted(with, MPI_Bsend);
    MPI_Buffer_detach(&attached, &size);
    free(attached);
}

static void unexpected(const arguments *with)
{
    MPI_Request send;
    MPI_Isend(SENT, &send);
    MPI_Probe(with->left, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(RECEIVED, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static void matched_probe(const arguments *with)
{
    MPI_Request send;
    MPI_Message message;
    MPI_Issend(SENT, &send);
    MPI_Mprobe(with->left, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(with->out, with->count, with->type, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

/* The second round sends back what the first has received. */
static void persistent(const arguments *with)
{
    MPI_Request both[2];
    MPI_Recv_init(RECEIVED, &both[0]);
    MPI_Send_init(SENT, &both[1]);
    for (int round = 0; round < 2; round++) {
        MPI_Startall(2, both);
        MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
        MPI_Sendrecv(with->out, with->count, with->type, 0, 0, with->in, with->count, with->type, 0,
                     0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&both[0]);
    MPI_Request_free(&both[1]);
}

static void replace(const arguments *with)
{
    MPI_Sendrecv_replace(with->out, with->count, with->type, with->right, 0, with->left, 0, WORLD,
                         MPI_STATUS_IGNORE);
}

static void shorter_message(const arguments *with)
{
    MPI_Sendrecv(with->in, bytes_of(with) - 1, MPI_BYTE, with->right, 0, with->out, with->count,
                 with->type, with->left, 0, WORLD, MPI_STATUS_IGNORE);
}

static void truncated(const arguments *with)
{
    MPI_Request send;
    MPI_Isend(SENT, &send);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_EQUAL(
        MPI_Recv(with->out, with->count - 1, with->type, with->left, 0, WORLD, MPI_STATUS_IGNORE),
        MPI_ERR_TRUNCATE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static void from_bottom(const arguments *with)
{
    static short trailers[2];
    int headers[2] = {world_rank, -1};
    trailers[0] = (short)world_rank;
    MPI_Datatype sent = at_addresses(with, with->in, &headers[0], &trailers[0]);
    MPI_Datatype received = at_addresses(with, with->out, &headers[1], &trailers[1]);
    MPI_Sendrecv(MPI_BOTTOM, 1, sent, with->right, 0, MPI_BOTTOM, 1, received, with->left, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(headers[1] == with->left && trailers[1] == with->left);
    MPI_Type_free(&sent);
    MPI_Type_free(&received);
}

static void pack(const arguments *with)
{
    MPI_Pack(with->in, with->count, with->type, with->out, bytes_of(with), &(int){0}, WORLD);
}

static void unpack(const arguments *with)
{
    MPI_Unpack(with->in, bytes_of(with), &(int){0}, with->out, with->count, with->type, WORLD);
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION > 4
static void partitioned(const arguments *with)
{
    MPI_Request both[2];
    int ints = bytes_of(with) / (int)sizeof(int);
    MPI_Precv_init(with->out, 1, ints, MPI_INT, with->left, 0, WORLD, MPI_INFO_NULL, &both[0]);
    MPI_Psend_init(with->in, 1, ints, MPI_INT, with->right, 0, WORLD, MPI_INFO_NULL, &both[1]);
    MPI_Startall(2, both);
    MPI_Pready(0, both[1]);
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
    MPI_Request_free(&both[0]);
    MPI_Request_free(&both[1]);
}
#endif

void case_messages(void)
{
    static const call calls[] = {
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION > 4
        {"partitioned", partitioned},
#endif
        {"standard", standard},
        {"synchronous", synchronous},
        {"buffered", buffered},
        {"unexpected", unexpected},
        {"matched probe", matched_probe},
        {"persistent", persistent},
        {"replace", replace},
        {"shorter message", shorter_message},
        {"MPI_BOTTOM", from_bottom},
        {"pack", pack},
        {"unpack", unpack},
    };
    compare_with_host(calls, COUNT_OF(calls));
}

void case_truncation(void)
{
    compare_with_host(&(call){"truncated", truncated}, 1);
}
