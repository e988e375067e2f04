/* Two ranks of one node that wait for each other outside MPI, so that no MPI call spins. */
#ifndef PERF_MEETING_H
#define PERF_MEETING_H

#include <stdbool.h>

enum {
    SENDER,
    RECEIVER,
    RANKS
};

enum {
    HANDSHAKE_ROUNDS = 4
};

/* Collective over MPI_COMM_WORLD. Returns this process's rank. */
int meeting_open(void);
void meet(void);
/* Meets, and returns whether both ranks passed true. */
bool meet_and_agree(bool vote);

#endif
