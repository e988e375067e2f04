/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each rank gives a communicator made from a group its own context number, so the ranks exchange
 * them in a Bruck allgather. Open MPI 5.0.7 can ask PMIx instead, but Debian 13's does not answer.
 */
#include "ompi/mca/mtl/efa/mtl_efa.h"

#define ROUND_BITS 5
#define ID_BITS 25

/* The ranks of both groups in one order, which is the same on every rank. */
typedef struct roster {
    ompi_group_t *groups[2];
    int size;
    int own;
    int first_remote;
} roster;

static uint64_t leader_of(ompi_group_t *group)
{
    return opal_common_efa_name_of(opal_common_efa_member(group, 0));
}

static roster roster_of(const ompi_communicator_t *comm)
{
    ompi_group_t *local = comm->c_local_group;
    ompi_group_t *remote = comm->c_remote_group;
    int locals = ompi_group_size(local);
    int remotes = ompi_group_size(remote);
    if (!OMPI_COMM_IS_INTER(comm)) {
        return (roster){{local, remote}, locals, comm->c_my_rank, 0};
    }
    return leader_of(local) < leader_of(remote)
               ? (roster){{local, remote}, locals + remotes, comm->c_my_rank, locals}
               : (roster){{remote, local}, locals + remotes, remotes + comm->c_my_rank, 0};
}

static fi_addr_t address_at(const roster *all, int place)
{
    int firsts = ompi_group_size(all->groups[0]);
    return opal_common_efa_address_of(place < firsts
                                          ? opal_common_efa_member(all->groups[0], place)
                                          : opal_common_efa_member(all->groups[1], place - firsts));
}

/* The tag is negative, so that the BTL's MPI_ANY_TAG receives on this context do not match it. */
static int32_t tag_of(const ompi_communicator_t *comm, uint32_t round)
{
    uint32_t id = (uint32_t)(opal_common_efa_launcher_id_of(comm) % (UINT32_C(1) << ID_BITS));
    return EFAC_ANY_TAG - 1 - (int32_t)(id << ROUND_BITS | round);
}

/* Sends our `known` contexts to the rank that many places back, and gets as many from ahead. */
static int run_allgather_round(const roster *all, int32_t tag, uint32_t *contexts, int known)
{
    size_t size = efac_min((size_t)known, (size_t)(all->size - known)) * sizeof *contexts;
    ompi_mtl_efa_blocking in = {
        .core = {.envelope = {OPAL_COMMON_EFA_NULL_CONTEXT, 0, EFAC_ANY_RANK, tag},
                 .buffer = contexts + known,
                 .size = size}};
    ompi_mtl_efa_blocking out = {
        .core = {.envelope = {OPAL_COMMON_EFA_NULL_CONTEXT, 0, all->own, tag},
                 .buffer = contexts,
                 .size = size}};
    fi_addr_t earlier = address_at(all, (all->own + all->size - known) % all->size);
    ompi_mtl_efa_blocking_init(&in);
    efac_receive(opal_common_efa_endpoint, &in.core);
    int sent = ompi_mtl_efa_send_and_wait(earlier, &out);
    if (sent != MPI_SUCCESS) {
        efac_cancel_receive(opal_common_efa_endpoint, &in.core);
    }
    ompi_mtl_efa_blocking_wait(&in);
    return sent == MPI_SUCCESS && in.core.status == 0 && in.core.received == size
               ? OMPI_SUCCESS
               : OMPI_ERR_UNREACH;
}

int ompi_mtl_efa_gather_contexts(ompi_communicator_t *comm)
{
    roster all = roster_of(comm);
    /* contexts[i] belongs to the rank that is i places after this one. */
    uint32_t *contexts = efac_alloc_zeroed((size_t)all.size * sizeof *contexts);
    contexts[0] = opal_common_efa_context_of(comm);
    int status = OMPI_SUCCESS;
    for (uint32_t round = 0; status == OMPI_SUCCESS && 1 << round < all.size; round++) {
        status = run_allgather_round(&all, tag_of(comm, round), contexts, 1 << round);
    }
    for (int rank = 0; rank < ompi_group_size(comm->c_remote_group); rank++) {
        int after_us = (all.first_remote + rank + all.size - all.own) % all.size;
        ompi_mtl_efa_route_table(comm)[rank].context = contexts[after_us];
    }
    free(contexts);
    return status;
}
