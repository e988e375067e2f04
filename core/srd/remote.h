/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Remote NICs, by GID. All peers behind one share its address handle: the device refuses a second
 * one, and destroying it would abort the first one's work.
 */
#ifndef EFAC_SRD_REMOTE_H
#define EFAC_SRD_REMOTE_H

#include "core/srd/device.h"
#include "core/util/list.h"
#include "core/util/map.h"

typedef struct efac_srd_remote {
    efac_map_node node;
    union ibv_gid gid;
    struct ibv_ah *ah; /* NULL until the first send, and after an eviction */
    efac_list age;     /* in efac_srd_remotes.connected */
    uint32_t peers;
    uint32_t users; /* work requests in flight */
    uint16_t ah_number;
    uint32_t *peer_by_qpn; /* the caller's handles, 0 where there is none */
    size_t qpn_capacity;
} efac_srd_remote;

typedef struct efac_srd_remotes {
    efac_srd_device *device;
    efac_map by_gid;
    uint32_t connected_count;
    uint32_t share;      /* how many we held when the NIC ran out; we take no more after that */
    efac_list connected; /* those with an address handle, the longest idle first */
    efac_srd_remote **by_ah_number;
    size_t ah_number_capacity;
} efac_srd_remotes;

void efac_srd_remotes_init(efac_srd_remotes *remotes, efac_srd_device *device);
void efac_srd_remotes_clear(efac_srd_remotes *remotes);

efac_srd_remote *efac_srd_remote_get(efac_srd_remotes *remotes, const uint8_t gid[16]);
void efac_srd_remote_put(efac_srd_remotes *remotes, efac_srd_remote *remote);

/*
 * The NIC's address handles may be shared with other ranks, which never give one up for us. A rank
 * that holds one from the start can always trade it for the one that it needs.
 */
void efac_srd_remotes_reserve_one(efac_srd_remotes *remotes);
/* Makes the address handle: a firmware command. Returns -FI_ENOSPC when the NIC has none left. */
int efac_srd_remote_connect(efac_srd_remotes *remotes, efac_srd_remote *remote, efac_error *error);
/* Returns whether it has an address handle now. A refusal is left for the first send to report. */
bool efac_srd_remote_try_connect(efac_srd_remotes *remotes, efac_srd_remote *remote);
/* Gives up the address handle that has been idle longest. Returns false when all are in use. */
bool efac_srd_remotes_disconnect_idlest(efac_srd_remotes *remotes);

/* A writedata's completion names its source only by AH number and QPN. The newest peer wins. */
void efac_srd_remote_name_peer(efac_srd_remote *remote, uint16_t qpn, uint32_t handle);
void efac_srd_remote_forget_peer(efac_srd_remote *remote, uint16_t qpn, uint32_t handle);
/* 0 if it is not known: the device may report AH 0xFFFF even for a host that has an AH. */
uint32_t efac_srd_remotes_find_peer(const efac_srd_remotes *remotes, uint16_t ah_number,
                                    uint16_t qpn);

static inline void efac_srd_remote_use(efac_srd_remote *remote)
{
    remote->users++;
}

static inline void efac_srd_remote_unuse(efac_srd_remotes *remotes, efac_srd_remote *remote)
{
    if (--remote->users == 0 && remotes->connected.prev != &remote->age && remote->ah) {
        efac_list_move_to_end(&remotes->connected, &remote->age);
    }
}

#endif
