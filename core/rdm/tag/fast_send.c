/* SPDX-License-Identifier: BSD-3-Clause */
/* efac_try_send: one EAGER packet, written straight to the link, with no request. */
#include "core/rdm/tag/tx_op.h"

_Static_assert(sizeof(efac_shm_record) + sizeof(efac_header) == EFAC_SHM_DATA_OFFSET,
               "a ring aligns the data of eager packets");

EFAC_INLINE void write_eager(efac_endpoint *endpoint, efac_peer *peer, efac_link link,
                             uint8_t *packet, efac_envelope envelope, const void *buffer,
                             size_t size)
{
    efac_header header = efac_envelope_header(EFAC_PACKET_EAGER, envelope);
    header.sequence = peer->send_sequence++;
    memcpy(packet, &header, sizeof header);
    efac_write_payload(link, packet + sizeof header, buffer, size);
    efac_count_send(endpoint, peer);
}

EFAC_INLINE bool finish_shm(efac_endpoint *endpoint, efac_peer *peer, efac_shm_record *record,
                            efac_envelope envelope, const void *buffer, size_t size)
{
    if (EFAC_UNLIKELY(!record)) {
        return false;
    }
    write_eager(endpoint, peer, EFAC_LINK_SHM, record->bytes, envelope, buffer, size);
    efac_shm_commit(record, peer->remote_handle, sizeof(efac_header) + size);
    efac_shm_claim_ahead(peer->shm.writer, sizeof(efac_header) + size);
    return true;
}

EFAC_INLINE bool try_srd(efac_endpoint *endpoint, efac_peer *peer, efac_envelope envelope,
                         const void *buffer, size_t size)
{
    efac_srd_rail *rail = endpoint->rail;
    bool could_hold = envelope.flags & EFAC_SEND_MAY_HOLD && peer->in_flight >= EFAC_HOLD_BEHIND &&
                      size <= EFAC_COALESCED_SIZE_MAX;
    if (could_hold || peer->in_flight >= endpoint->path.in_flight_max || !peer->srd.remote->ah) {
        return false;
    }
    efac_srd_tx *tx = efac_srd_tx_get(rail, sizeof(efac_header) + size, false);
    if (!tx) {
        return false;
    }
    write_eager(endpoint, peer, EFAC_LINK_SRD, efac_srd_tx_bytes(tx), envelope, buffer, size);
    tx->immediate = peer->remote_handle;
    efac_srd_post_send(rail, tx, efac_path_use(peer, NULL, tx));
    efac_srd_ring_doorbell(rail);
    efac_alert_helper(&endpoint->lock, EFAC_HELPER_DOZING);
    return true;
}

EFAC_INLINE bool try_send(efac_endpoint *endpoint, efac_peer *peer, efac_envelope envelope,
                          const void *buffer, size_t size)
{
    size_t packet_size = sizeof(efac_header) + size;
    if (!peer || peer->obstacles || size >= endpoint->config.rendezvous_size ||
        packet_size > peer->packet_max) {
        return false;
    }
    if (peer->link == EFAC_LINK_SRD) {
        return try_srd(endpoint, peer, envelope, buffer, size);
    }
    efac_shm_record *record = efac_shm_reserve(peer->shm.writer, packet_size);
    return finish_shm(endpoint, peer, record, envelope, buffer, size);
}

EFAC_NOINLINE static bool try_send_and_unlock(efac_endpoint *endpoint, efac_peer *peer,
                                              efac_envelope envelope, const void *buffer,
                                              size_t size)
{
    bool sent = try_send(endpoint, peer, envelope, buffer, size);
    efac_unlock(endpoint);
    return sent;
}

EFAC_NOINLINE static bool try_send_checked(efac_endpoint *endpoint, fi_addr_t destination,
                                           efac_envelope envelope, const void *buffer, size_t size)
{
    efac_lock(endpoint);
    return try_send_and_unlock(endpoint, efac_peer_at(endpoint, destination), envelope, buffer,
                               size);
}

/* A tiny message for a private ring is sent from here, with no call and no stack frame. */
bool efac_try_send(efac_endpoint *endpoint, fi_addr_t destination, efac_envelope envelope,
                   const void *buffer, size_t size)
{
    /* With `>=` the compiler knows that the look-up below makes no call. */
    if (EFAC_UNLIKELY(!efac_lock_enter(&endpoint->lock) || endpoint->av.mode >= EFAC_AV_STRICT)) {
        return try_send_checked(endpoint, destination, envelope, buffer, size);
    }
    efac_peer *peer = efac_peer_at(endpoint, destination);
    if (peer->obstacles) {
        efac_lock_exit(&endpoint->lock);
        return false;
    }
    if (peer->link == EFAC_LINK_SRD || size > EFAC_COPY_TINY_MAX || !peer->shm.writer->ring) {
        return try_send_and_unlock(endpoint, peer, envelope, buffer, size);
    }
    efac_shm_record *record = efac_shm_ring_reserve(peer->shm.writer, sizeof(efac_header) + size);
    bool sent = finish_shm(endpoint, peer, record, envelope, buffer, size);
    efac_lock_exit(&endpoint->lock);
    return sent;
}
