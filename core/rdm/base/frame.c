/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/frame.h"

void efac_write_conn_header(const efac_endpoint *endpoint, const efac_peer *peer, uint8_t *to)
{
    efac_conn_header conn_header = {endpoint->address, peer->entry.handle, 0};
    memcpy(to, &conn_header, sizeof conn_header);
    memcpy(to + sizeof conn_header, endpoint->more_rails,
           endpoint->address.more_rails * sizeof endpoint->more_rails[0]);
}

void efac_frame(const efac_endpoint *endpoint, const efac_peer *peer, efac_srd_tx *tx,
                bool has_conn_header, efac_header header, efac_body body)
{
    uint8_t *packet = efac_srd_tx_bytes(tx);
    if (has_conn_header) {
        efac_write_conn_header(endpoint, peer, packet);
    }
    uint8_t *to = packet + efac_framed_size(endpoint, has_conn_header, 0);
    memcpy(to - sizeof header, &header, sizeof header);
    efac_copy(to, body.bytes, body.size);
    tx->immediate = has_conn_header ? EFAC_IMMEDIATE_LONG : peer->remote_handle;
}
