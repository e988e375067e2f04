/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Remote NICs, by GID. All peers behind one remote NIC share one address handle (AH): the device
 * refuses a second AH for a GID, and destroying that one would abort the first AH's work.
 */
#ifndef EFAC_SRD_REMOTE_H
#define EFAC_SRD_REMOTE_H

#include "core/srd/device.h"
#include "core/util/list.h"

typedef struct efac_srd_remote {
    union ibv_gid gid; /* first: the tree compares these */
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
    void *by_gid; /* a tree, for tsearch */
    uint32_t connected_count;
    uint32_t share;      /* the most AHs to hold: as many as we had when the NIC ran out */
    efac_list connected; /* the remote NICs that have an AH, the longest idle first */
    efac_srd_remote **by_ah_number;
    size_t ah_number_capacity;
} efac_srd_remotes;

void efac_srd_remotes_init(efac_srd_remotes *remotes, efac_srd_device *device);
void efac_srd_remotes_clear(efac_srd_remotes *remotes);

efac_srd_remote *efac_srd_remote_get(efac_srd_remotes *remotes, const uint8_t gid[16]);
void efac_srd_remote_put(efac_srd_remotes *remotes, efac_srd_remote *remote);

/*
 * Takes one AH at start-up. Other ranks may use up the NIC's AHs and never free one for us, but a
 * rank that holds one from the start can always trade it for the one that it needs.
 */
void efac_srd_remotes_reserve_one(efac_srd_remotes *remotes);
/* Makes the address handle: a firmware command. Returns -FI_ENOSPC when the NIC has none left. */
int efac_srd_remote_connect(efac_srd_remotes *remotes, efac_srd_remote *remote, efac_error *error);
/* Returns whether `remote` has an AH now. A refusal is left for the first send to report. */
bool efac_srd_remote_try_connect(efac_srd_remotes *remotes, efac_srd_remote *remote);
/* Gives up the address handle that has been idle longest. Returns false when all are in use. */
bool efac_srd_remotes_disconnect_idlest(efac_srd_remotes *remotes);

/* Maps a QPN to its newest peer: a writedata's completion gives only an AH number and a QPN. */
void efac_srd_remote_name_peer(efac_srd_remote *remote, uint16_t qpn, uint32_t handle);
void efac_srd_remote_forget_peer(efac_srd_remote *remote, uint16_t qpn, uint32_t handle);
/* The peer's handle, or 0: the device may report AH 0xFFFF even for a remote NIC with an AH. */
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
