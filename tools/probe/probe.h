/* wire-probe: times the device with bare verbs, for ompi-efa selftest. MPI only introduces ranks.
 */
#ifndef TOOLS_PROBE_PROBE_H
#define TOOLS_PROBE_PROBE_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    PROBE_MAX_NICS = 64 /* of one node */
};

/* A node's EFA NICs. */
struct nics {
    struct ibv_context *chosen;         /* the one that is measured */
    union ibv_gid gids[PROBE_MAX_NICS]; /* of all; the rest are zero */
};

/* Chooses the first NIC that mtl_efa_devices names, or else the first of all. */
void nics_open(struct nics *nics);

/* Ends the job, saying that it cannot do `what`, and errno. */
_Noreturn void give_up(const char *what);

static inline void require(bool holds, const char *what)
{
    if (!holds) {
        give_up(what);
    }
}

/* Prints what a registration costs. */
void time_registration(struct ibv_context *context);

/* Prints how many AHs the NIC grants for those addresses, and what one costs. Frees them all. */
void count_ahs(struct ibv_context *context, const union ibv_gid *gids, size_t gid_count);

#endif
