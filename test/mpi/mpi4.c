/* Sessions, communicators made from groups, and partitioned sends; mpi4.tap runs it. */
#include "ompi_config.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/mpi/message.h"

#if OMPI_MAJOR_VERSION > 4

#include "ompi/communicator/communicator.h"

enum {
    MAX_RANKS = 8,
    PARTITIONS = 8,
    ROUNDS = 3,
    BURST = 64
};

static int rank_in(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static int peers_in(MPI_Comm comm)
{
    int peers;
    int is_inter;
    MPI_Comm_test_inter(comm, &is_inter);
    (is_inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &peers);
    return peers;
}

static uint64_t seed_of(int which, int source, int destination, int tag)
{
    return (uint64_t)(which << 24 | source << 16 | destination << 8 | tag);
}

/* Every protocol with every rank, on all at once: a message on the wrong one has the wrong data. */
static void exchange(const MPI_Comm *comms, int count, const char *step)
{
    struct batch batch = {0};
    check_set_step("%s", step);
    for (int i = 0; i < count; i++) {
        int rank = rank_in(comms[i]);
        for (int peer = 0; peer < peers_in(comms[i]); peer++) {
            for (int tag = 0; tag < PROTOCOL_COUNT; tag++) {
                struct envelope other = {peer, tag, comms[i]};
                batch_send(&batch, protocol_sizes[tag], seed_of(i, rank, peer, tag), other);
                batch_recv(&batch, protocol_sizes[tag], seed_of(i, peer, rank, tag), other);
            }
        }
    }
    batch_wait(&batch);
}

/* The calls that an exchange lacks: blocking and synchronous sends, and probes. */
static void use_other_calls(MPI_Comm comm)
{
    int rank = rank_in(comm);
    int peer = rank ^ 1;
    int value = rank;
    check_set_step("blocking calls");
    if (rank < peer) {
        send_seeded(KIB, 1, peer, 0, comm);
        MPI_Ssend(&value, 1, MPI_INT, peer, 1, comm);
        return;
    }
    MPI_Message message;
    MPI_Probe(peer, 0, comm, MPI_STATUS_IGNORE);
    recv_seeded(KIB, 1, peer, 0, comm);
    MPI_Mprobe(peer, 1, comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    CHECK_EQUAL(value, peer);
}

static MPI_Comm from_group(MPI_Group group, const char *tag)
{
    MPI_Comm comm;
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    return comm;
}

static void check_indices_differ(MPI_Comm comm)
{
    int indices[MAX_RANKS];
    int own = (int)ompi_comm_get_local_cid(comm);
    MPI_Allgather(&own, 1, MPI_INT, indices, 1, MPI_INT, comm);
    for (int peer = 0; peer < peers_in(comm); peer++) {
        CHECK((indices[peer] == own) == (peer == rank_in(comm)));
    }
}

/* Between every third rank and the others. */
static MPI_Comm between_parts(MPI_Group all, int rank, int size)
{
    MPI_Group parts[2];
    MPI_Comm inter;
    int own = rank % 3 == 1;
    MPI_Group_range_excl(all, 1, (int[][3]){{1, size - 1, 3}}, &parts[0]);
    MPI_Group_range_incl(all, 1, (int[][3]){{1, size - 1, 3}}, &parts[1]);
    MPI_Intercomm_create_from_groups(parts[own], 0, parts[1 - own], 0, "parts", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &inter);
    MPI_Group_free(&parts[0]);
    MPI_Group_free(&parts[1]);
    return inter;
}

static void free_all(MPI_Comm *comms, int count)
{
    for (int i = 0; i < count; i++) {
        MPI_Comm_free(&comms[i]);
    }
}

/* Rank N first takes N indices for itself, so that no two ranks number the rest alike. */
static void use_groups(MPI_Group all)
{
    int rank;
    int size;
    MPI_Group self;
    MPI_Comm own[MAX_RANKS];
    MPI_Group_rank(all, &rank);
    MPI_Group_size(all, &size);
    CHECK(size <= MAX_RANKS && size % 2 == 0);
    MPI_Group_incl(all, 1, &rank, &self);
    for (int i = 0; i < rank; i++) {
        char tag[32];
        snprintf(tag, sizeof(tag), "own-%d-%d", rank, i);
        own[i] = from_group(self, tag);
    }
    MPI_Group_free(&self);

    MPI_Comm comms[4] = {from_group(all, "first")};
    comms[1] = from_group(all, "second");
    check_indices_differ(comms[0]);
    MPI_Comm_dup(comms[0], &comms[2]);
    comms[3] = between_parts(all, rank, size);
    exchange(comms, COUNT_OF(comms), "first sends");
    exchange(comms, COUNT_OF(comms), "later sends");
    use_other_calls(comms[0]);
    free_all(comms, COUNT_OF(comms));
    free_all(own, rank);
}

static void use_a_session(void)
{
    MPI_Session session;
    MPI_Group all;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    use_groups(all);
    MPI_Group_free(&all);
    MPI_Session_finalize(&session);
}

/* The senders' sends are complete, though some were refused, when they wait for the launcher. */
static void create_after_sending(MPI_Group all)
{
    int rank = rank_in(MPI_COMM_WORLD);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < BURST; i++) {
            (rank % 2 ? recv_seeded : send_seeded)(8, (uint64_t)i, rank ^ 1, 0, MPI_COMM_WORLD);
        }
        char tag[32];
        snprintf(tag, sizeof(tag), "after-%d", round);
        MPI_Comm comm = from_group(all, tag);
        MPI_Comm_free(&comm);
    }
}

static void use_the_world(void)
{
    MPI_Group all;
    MPI_Init(NULL, NULL);
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    create_after_sending(all);
    use_groups(all);
    MPI_Group_free(&all);
    use_a_session();
    exchange(&(MPI_Comm){MPI_COMM_WORLD}, 1, "after the session");
    MPI_Finalize();
}

/* To the next rank, last partition first, several times with the same requests. */
static void pass_partitions(size_t bytes, int tag)
{
    int rank = rank_in(MPI_COMM_WORLD);
    int size = peers_in(MPI_COMM_WORLD);
    int next = (rank + 1) % size;
    int previous = (rank + size - 1) % size;
    struct message out = message_create(PARTITIONS * bytes);
    struct message in = message_create(PARTITIONS * bytes);
    MPI_Request requests[2];
    check_set_step("partitions of %zu bytes", bytes);
    MPI_Psend_init(out.buffer, PARTITIONS, (MPI_Count)bytes, MPI_BYTE, next, tag, MPI_COMM_WORLD,
                   MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in.buffer, PARTITIONS, (MPI_Count)bytes, MPI_BYTE, previous, tag, MPI_COMM_WORLD,
                   MPI_INFO_NULL, &requests[1]);
    for (int round = 0; round < ROUNDS; round++) {
        message_fill(&out, seed_of(round, rank, next, tag));
        MPI_Startall(2, requests);
        for (int partition = PARTITIONS - 1; partition >= 0; partition--) {
            MPI_Pready(partition, requests[0]);
        }
        for (int arrived = 0; !arrived;) {
            MPI_Parrived(requests[1], 0, &arrived);
        }
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        message_expect(&in, in.bytes, seed_of(round, previous, rank, tag));
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    message_destroy(&out);
    message_destroy(&in);
}

static void use_partitions(void)
{
    MPI_Init(NULL, NULL);
    for (int tag = 0; tag < PROTOCOL_COUNT; tag++) {
        pass_partitions(protocol_sizes[tag], tag);
    }
    MPI_Finalize();
}

/* The arguments are the cases to run in turn. */
int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        check_set_case(argv[i]);
        if (strcmp(argv[i], "session") == 0) {
            use_a_session();
        } else if (strcmp(argv[i], "world") == 0) {
            use_the_world();
        } else {
            CHECK(strcmp(argv[i], "partitions") == 0);
            use_partitions();
        }
    }
    puts("passed");
    return 0;
}

#else

int main(void)
{
    fputs("this program needs Open MPI 5\n", stderr);
    return EXIT_FAILURE;
}

#endif
