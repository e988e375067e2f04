/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/base/fault.h"

#include "core/rdm/base/endpoint.h"

const efac_error efac_peer_ended = {
    "the peer has ended. Fix: find out why; a rank must complete its sends "
    "and receives before MPI_Finalize."};

bool efac_may_have_ended(int code)
{
    return efac_failure_is_an_end(code) || code == -FI_ECONNABORTED || code == -FI_ETIMEDOUT ||
           code == -FI_EHOSTUNREACH;
}

bool efac_stop_resetting(efac_endpoint *endpoint, efac_peer *peer)
{
    bool was_resetting = peer->obstacles & EFAC_OBSTACLE_RESETTING;
    peer->obstacles &= ~EFAC_OBSTACLE_RESETTING;
    endpoint->resets_pending -= was_resetting;
    return was_resetting;
}

void efac_peer_fail(efac_endpoint *endpoint, efac_peer *peer, int code, const efac_error *error)
{
    if (efac_peer_failed(peer)) {
        return;
    }
    peer->obstacles |= EFAC_OBSTACLE_FAILED;
    peer->failure = (int16_t)code;
    efac_stop_resetting(endpoint, peer);
    efac_schedule(endpoint, peer);
    peer->work->unreported = efac_alloc(sizeof *error);
    *peer->work->unreported = *error;
    if (!efac_may_have_ended(code)) {
        efac_peer_report_failure(endpoint, peer);
    }
}

void efac_fail_peer_with_status(efac_endpoint *endpoint, efac_peer *peer, const efac_srd_rail *rail,
                                unsigned status)
{
    efac_error error;
    int code =
        efac_srd_status_explain(status, efac_peer_has_answered(peer), rail->device.name, &error);
    efac_peer_fail(endpoint, peer, code, &error);
}

void efac_peer_report_failure(efac_endpoint *endpoint, efac_peer *peer)
{
    if (peer->failure_reported) {
        return;
    }
    peer->failure_reported = true;
    const efac_error *error =
        peer->work && peer->work->unreported ? peer->work->unreported : &efac_peer_ended;
    efac_peer_promote(endpoint, peer); /* so that the report has a source */
    efac_events_push_error(endpoint, peer->entry.index, peer->failure, error);
}

void efac_report_failure(efac_endpoint *endpoint, fi_addr_t address)
{
    efac_lock(endpoint);
    efac_peer *peer = efac_peer_at(endpoint, address);
    if (peer && efac_peer_failed(peer)) {
        efac_peer_report_failure(endpoint, peer);
    }
    efac_leave(endpoint);
}

bool efac_peer_must_keep_work(const efac_peer *peer)
{
    return efac_peer_failed(peer) &&
           (peer->work->has_partial_send ||
            (!peer->failure_reported && !efac_failure_is_an_end(peer->failure)));
}

void efac_rail_note_failure(efac_endpoint *endpoint, efac_srd_rail *rail, unsigned status)
{
    if (!rail->failure) {
        rail->failure = (uint8_t)status;
        endpoint->calls_until_periodic_work = 1;
    }
}

/* A receive may now wait for ever, so the user is told of the first such packet. */
void efac_drop_malformed(efac_endpoint *endpoint)
{
    if (endpoint->counters.malformed_packets++ == 0 && endpoint->config.callbacks.notice) {
        endpoint->config.callbacks.notice(
            "dropped a malformed packet, so a message may be lost. Fix: install the same "
            "release of ompi-efa on every node, and look for a stray write in the application.");
    }
}
