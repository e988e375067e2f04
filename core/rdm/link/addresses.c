/* SPDX-License-Identifier: BSD-3-Clause */
/* The public calls on the address vector. */
#include "core/rdm/link/link.h"

const efac_address *efac_own_address(const efac_endpoint *endpoint)
{
    return &endpoint->address;
}

static int parse_address(const void *bytes, size_t size, efac_whole_address *whole,
                         efac_error *error)
{
    const efac_address *address = &whole->first;
    *whole = (efac_whole_address){0};
    memcpy(whole, bytes, efac_min(size, sizeof *whole));
    if (address->version != EFAC_WIRE_VERSION || address->more_rails >= EFAC_RAILS_MAX ||
        size != efac_address_size(address)) {
        return efac_error_set(
            error, -FI_EINVAL,
            "the peer speaks wire version %u and this rank version %u. Fix: install "
            "the same release of ompi-efa on every node.",
            address->version, EFAC_WIRE_VERSION);
    }
    return 0;
}

int efac_av_insert(efac_endpoint *endpoint, const void *address, size_t size, fi_addr_t *inserted,
                   efac_error *error)
{
    efac_whole_address parsed;
    int status = parse_address(address, size, &parsed, error);
    if (status) {
        return status;
    }
    efac_lock(endpoint);
    efac_peer *peer;
    status = efac_peer_for_address(endpoint, &parsed.first, &peer, error);
    if (status == 0) {
        efac_peer_promote(endpoint, peer);
        *inserted = efac_av_address_of(&endpoint->av, &peer->entry);
    }
    efac_unlock(endpoint);
    return status;
}

int efac_av_remove(efac_endpoint *endpoint, fi_addr_t address)
{
    efac_lock(endpoint);
    efac_peer_entry *entry = efac_av_resolve_checked(&endpoint->av, address);
    if (entry) {
        efac_av_demote(&endpoint->av, entry);
    }
    efac_unlock(endpoint);
    return entry ? 0 : -FI_EINVAL;
}

int efac_av_name(efac_endpoint *endpoint, fi_addr_t address, uint64_t *name)
{
    efac_lock(endpoint);
    efac_peer_entry *entry = efac_av_resolve_checked(&endpoint->av, address);
    if (entry) {
        *name = efac_peer_of(entry)->name;
    }
    efac_unlock(endpoint);
    return entry ? 0 : -FI_EINVAL;
}
