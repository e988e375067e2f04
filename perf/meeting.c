#include "perf/meeting.h"

#include <dlfcn.h>
#include <errno.h>
#include <mpi.h>
#include <pthread.h>
#include <string.h>
#include <sys/shm.h>

#include "perf/counting.h"

static struct {
    pthread_barrier_t barrier;
    bool votes[RANKS];
} * shared;
static int rank;

/*
 * Makes the helper thread's naps endless. A rank that waits for its turn looks as if it computed,
 * and the helper would do an unrepeatable part of its work. In a real stream it never steps in.
 */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                           const struct timespec *end)
{
    char name[16] = "";
    pthread_getname_np(pthread_self(), name, sizeof name);
    __typeof__(pthread_cond_timedwait) *real = dlsym(RTLD_NEXT, __func__);
    return strcmp(name, "efa-progress") == 0 ? pthread_cond_wait(condition, mutex)
                                             : real(condition, mutex, end);
}

int meeting_open(void)
{
    int ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != RANKS) {
        counting_fail("started with %d ranks. Fix: start %d.", ranks, RANKS);
    }
    int segment = rank == SENDER ? shmget(IPC_PRIVATE, sizeof *shared, 0600) : -1;
    MPI_Bcast(&segment, 1, MPI_INT, SENDER, MPI_COMM_WORLD);
    shared = shmat(segment, NULL, 0);
    if ((intptr_t)shared == -1) {
        counting_fail("cannot share memory: %s. Fix: run both ranks on one node.", strerror(errno));
    }
    if (rank == SENDER) {
        shmctl(segment, IPC_RMID, NULL);
        pthread_barrierattr_t attributes;
        pthread_barrierattr_init(&attributes);
        pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        pthread_barrier_init(&shared->barrier, &attributes, RANKS);
    }
    /* Also lets each stack finish its handshake, which may need both ranks to poll. */
    for (int round = 0; round < HANDSHAKE_ROUNDS; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return rank;
}

void meet(void)
{
    pthread_barrier_wait(&shared->barrier);
}

bool meet_and_agree(bool vote)
{
    shared->votes[rank] = vote;
    meet();
    bool agreed = shared->votes[SENDER] && shared->votes[RECEIVER];
    meet();
    return agreed;
}
