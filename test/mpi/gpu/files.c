/* MPI-IO. Each call writes `in` to a new file, and reads it back to `out`. */
#include "test/mpi/gpu/gpu.h"

#define IN with->in, with->count, with->type
#define OUT with->out, with->count, with->type

static const char *representation;
static MPI_File file;
static MPI_Status status;

/* Returns this rank's offset. The view is of bytes, and leaves room for a header and a trailer. */
static MPI_Offset open_file(const arguments *with)
{
    MPI_File_open(MPI_COMM_WORLD, "gpu-data",
                  MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, representation, MPI_INFO_NULL);
    return (MPI_Offset)world_rank * (with->count + 1) * 8;
}

static void close_file(MPI_Datatype type, int count_read)
{
    int count;
    MPI_Get_count(&status, type, &count);
    CHECK_EQUAL(count, count_read);
    MPI_File_close(&file);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void independent(const arguments *with)
{
    MPI_Offset offset = open_file(with);
    MPI_File_write_at(file, offset, IN, &status);
    MPI_File_seek(file, offset, MPI_SEEK_SET);
    MPI_File_read(file, OUT, &status);
    close_file(with->type, with->count);
}

static void collective(const arguments *with)
{
    MPI_Offset offset = open_file(with);
    MPI_File_write_at_all(file, offset, IN, &status);
    MPI_File_read_at_all(file, offset, OUT, &status);
    close_file(with->type, with->count);
}

static void with_requests(const arguments *with, __typeof__(MPI_File_iwrite_at) *write,
                          __typeof__(MPI_File_iread_at) *read)
{
    MPI_Request request;
    MPI_Offset offset = open_file(with);
    write(file, offset, IN, &request);
    MPI_Wait(&request, &status);
    read(file, offset, OUT, &request);
    MPI_Wait(&request, &status);
    close_file(with->type, with->count);
}

static void nonblocking(const arguments *with)
{
    with_requests(with, MPI_File_iwrite_at, MPI_File_iread_at);
}

static void nonblocking_collective(const arguments *with)
{
    with_requests(with, MPI_File_iwrite_at_all, MPI_File_iread_at_all);
}

static void split(const arguments *with)
{
    MPI_Offset offset = open_file(with);
    MPI_File_write_at_all_begin(file, offset, IN);
    MPI_File_write_at_all_end(file, with->in, &status);
    MPI_File_read_at_all_begin(file, offset, OUT);
    MPI_File_read_at_all_end(file, with->out, &status);
    close_file(with->type, with->count);
}

static void ordered(const arguments *with)
{
    open_file(with);
    MPI_File_write_ordered(file, IN, &status);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    MPI_File_read_ordered(file, OUT, &status);
    close_file(with->type, with->count);
}

static void past_the_end(const arguments *with)
{
    open_file(with);
    MPI_File_write_at(file, 0, with->in, world_rank ? 0 : with->count - 1, with->type, &status);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_at(file, 0, OUT, &status);
    close_file(with->type, with->count - 1);
}

static void from_bottom(const arguments *with)
{
    static short trailers[2] = {5};
    int headers[2] = {7};
    MPI_Datatype written = at_addresses(with, with->in, &headers[0], &trailers[0]);
    MPI_Datatype read = at_addresses(with, with->out, &headers[1], &trailers[1]);
    MPI_Offset offset = open_file(with);
    trailers[1] = 0;
    MPI_File_write_at(file, offset, MPI_BOTTOM, 1, written, &status);
    MPI_File_read_at(file, offset, MPI_BOTTOM, 1, read, &status);
    close_file(read, 1);
    CHECK(headers[1] == 7 && trailers[1] == 5);
    MPI_Type_free(&read);
    MPI_Type_free(&written);
}

/* Read as bytes, the file shows whether the integers were converted. */
static void converted(const arguments *with)
{
    MPI_Offset offset = open_file(with);
    MPI_File_write_at(file, offset, IN, &status);
    MPI_File_read_at(file, offset, with->in, 4, MPI_BYTE, &status);
    MPI_File_read_at(file, offset, OUT, &status);
    close_file(with->type, with->count);
}

void case_files(void)
{
    static const call calls[] = {
        {"independent", independent}, {"collective", collective},
        {"nonblocking", nonblocking}, {"split", split},
        {"ordered", ordered},         {"MPI_BOTTOM", from_bottom},
    };
    representation = "native";
    compare_with_host(calls, COUNT_OF(calls));
}

/* What Open MPI's ROMIO cannot do, even with host buffers. */
void case_ompio(void)
{
    static const call native[] = {{"nonblocking collective", nonblocking_collective},
                                  {"past the end", past_the_end}};
    static const call external[] = {{"converted", converted}, {"collective", collective}};
    representation = "native";
    compare_with_host(native, COUNT_OF(native));
    representation = "external32";
    compare_with_host(external, COUNT_OF(external));
}
