/* A job that spawns others, parts from them and meets them again; dynamic.tap runs it. */
#include <stdio.h>
#include <stdlib.h>

#include "test/mpi/levels.h"
#include "test/mpi/message.h"

enum {
    CHILDREN = 2,
    GENERATIONS = 2,
    PATIENCE_SECONDS = 60
};

static uint64_t seed_of(int source, int destination, int tag)
{
    return (uint64_t)source << 16 | (uint64_t)destination << 8 | (uint64_t)tag;
}

/* Every protocol, both ways, with each rank that the communicator addresses. */
static void exchange(MPI_Comm comm, const char *step)
{
    int rank;
    int peers;
    int is_inter;
    struct batch batch = {0};
    check_set_step("%s", step);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_test_inter(comm, &is_inter);
    (is_inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &peers);
    for (int peer = 0; peer < peers; peer++) {
        for (int tag = 0; tag < PROTOCOL_COUNT; tag++) {
            struct envelope other = {peer, tag, comm};
            batch_send(&batch, protocol_sizes[tag], seed_of(rank, peer, tag), other);
            batch_recv(&batch, protocol_sizes[tag], seed_of(peer, rank, tag), other);
        }
    }
    batch_wait(&batch);
}

static void use_and_disconnect(MPI_Comm *inter, bool is_child)
{
    MPI_Comm merged;
    exchange(*inter, "intercommunicator");
    MPI_Intercomm_merge(*inter, is_child, &merged);
    exchange(merged, "merged");
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(inter);
    exchange(MPI_COMM_WORLD, "after disconnecting");
}

static void be_child(MPI_Comm inter)
{
    char port[MPI_MAX_PORT_NAME];
    check_set_case("child");
    MPI_Bcast(port, sizeof(port), MPI_CHAR, 0, inter);
    use_and_disconnect(&inter, true);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
    use_and_disconnect(&inter, true);
}

static void be_parent(const char *program, const char *host)
{
    char port[MPI_MAX_PORT_NAME] = "";
    int rank;
    MPI_Comm inter;
    MPI_Info where;
    check_set_case("parent");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Info_create(&where);
    if (host) {
        MPI_Info_set(where, "host", host);
    }
    MPI_Comm_spawn(program, MPI_ARGV_NULL, CHILDREN, where, 0, MPI_COMM_WORLD, &inter,
                   MPI_ERRCODES_IGNORE);
    MPI_Info_free(&where);
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
    }
    MPI_Bcast(port, sizeof(port), MPI_CHAR, rank == 0 ? MPI_ROOT : MPI_PROC_NULL, inter);
    use_and_disconnect(&inter, false);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
    use_and_disconnect(&inter, false);
    if (rank == 0) {
        MPI_Close_port(port);
    }
}

/* The limit only turns a hang into a message. */
static void wait_for_segments(int64_t expected)
{
    check_set_step("after the children have ended");
    for (double start = MPI_Wtime(); mappings_named("SYSV") != expected;) {
        CHECK_THAT(MPI_Wtime() - start < PATIENCE_SECONDS, "their segments are still attached");
        progress_rounds(1000);
    }
}

static void raise_children(const char *program, const char *host, long generations)
{
    exchange(MPI_COMM_WORLD, "before spawning");
    MPI_Barrier(MPI_COMM_WORLD); /* at which coll/efa makes this communicator's segment */
    int64_t segments = mappings_named("SYSV");
    for (long i = 0; i < generations; i++) {
        be_parent(program, host);
        wait_for_segments(segments);
    }
}

/* The arguments, if any, are the children's host and how often to spawn there. */
int main(int argc, char **argv)
{
    MPI_Comm parent;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    bool is_child = parent != MPI_COMM_NULL;
    if (is_child) {
        be_child(parent);
    } else {
        raise_children(argv[0], argv[1], argc > 2 ? strtol(argv[2], NULL, 10) : GENERATIONS);
    }
    MPI_Finalize();
    puts(is_child ? "child passed" : "parent passed");
    return 0;
}
