/* SPDX-License-Identifier: BSD-3-Clause */
/* The endpoint's NICs: opening them, and retiring one that has failed. */
#include "core/rdm/link/link.h"
#include "core/srd/choice.h"

static efac_srd_config settings_for(const efac_endpoint *endpoint, efac_srd_nic *nic)
{
    const efac_config *config = &endpoint->config;
    return (efac_srd_config){
        .context = efac_srd_nic_take(nic),
        .qkey = efac_address_qkey(endpoint->address.incarnation),
        .direct = config->direct_queues,
        .wide_wqes = !(config->disabled & EFAC_FEATURE_WIDE_WQE),
        .withheld = (config->disabled & EFAC_FEATURE_RDMA_READ ? EFAC_SRD_READ : 0) |
                    (config->disabled & EFAC_FEATURE_RDMA_WRITE ? EFAC_SRD_WRITE : 0),
        .notice = endpoint->rail_count == 0 ? config->callbacks.notice : NULL,
        .queue_limit = config->queue_limit,
        .deep_receive_queue = config->queue_limit == EFAC_QUEUE_LIMIT_MAX,
        .busy_rails = config->expect_remote_peers ? config->rails : 0,
        .hints = {.given = config->rx_cq_data != EFAC_RX_CQ_DATA_AUTO,
                  .mode = config->rx_cq_data == EFAC_RX_CQ_DATA_ON ? FI_RX_CQ_DATA : 0,
                  .rma = config->rma}};
}

/* Peers are offered only what every rail can do. */
static void fill_in_address(efac_endpoint *endpoint)
{
    efac_address *address = &endpoint->address;
    address->capabilities = UINT16_MAX;
    address->mtu = UINT16_MAX;
    address->more_rails = endpoint->rail_count - 1U;

    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        const efac_srd_rail *rail = &endpoint->rail[index];
        address->capabilities &= rail->capabilities;
        address->mtu = (uint16_t)efac_min(address->mtu, rail->device.mtu);

        efac_rail_address *more = index ? &endpoint->more_rails[index - 1] : NULL;
        *(more ? &more->qpn : &address->qpn) = (uint16_t)rail->qp->qp_base.qp_num;
        memcpy(more ? more->gid : address->gid, rail->device.gid.raw, sizeof address->gid);
    }
}

static int open_each(efac_endpoint *endpoint, efac_srd_nics *nics, const uint8_t *chosen,
                     efac_error *error)
{
    const efac_config *config = &endpoint->config;
    unsigned ranks_per_nic = (config->local_ranks * config->rails + nics->count - 1) / nics->count;
    endpoint->rail = efac_alloc(config->rails * sizeof *endpoint->rail);
    for (; endpoint->rail_count < config->rails; endpoint->rail_count++) {
        efac_srd_rail *rail = &endpoint->rail[endpoint->rail_count];
        efac_srd_config settings = settings_for(endpoint, &nics->nic[chosen[endpoint->rail_count]]);
        int status = efac_srd_rail_open(rail, &settings, &endpoint->counters, error);
        if (status) {
            return status;
        }
        efac_mr_limits_share(&rail->registrations.limits, &rail->device, ranks_per_nic);
        if (config->expect_remote_peers && config->local_ranks > 1) {
            efac_srd_remotes_reserve_one(&rail->remotes);
        }
    }
    return 0;
}

static int choose_and_open(efac_endpoint *endpoint, efac_error *error)
{
    const efac_config *config = &endpoint->config;
    efac_srd_nics nics;
    int status = efac_srd_nics_find(&nics, config->devices, error);
    if (status) {
        return status;
    }
    efac_srd_choice choice = {.local_rank = config->local_rank % config->local_ranks,
                              .local_ranks = config->local_ranks,
                              .rails = config->rails,
                              .local_bindings = config->callbacks.local_bindings};
    uint8_t chosen[EFAC_RAILS_MAX];
    status = efac_srd_choose(&nics, &choice, chosen, &endpoint->link.why_these_devices);
    if (status) {
        *error = endpoint->link.why_these_devices;
    } else {
        status = open_each(endpoint, &nics, chosen, error);
    }
    efac_srd_nics_close(&nics);
    return status;
}

int efac_rails_open(efac_endpoint *endpoint, efac_error *error)
{
    int status = choose_and_open(endpoint, &endpoint->link.why_no_device);
    if (status) {
        efac_rails_close(endpoint);
        *error = endpoint->link.why_no_device;
        return status == -FI_EINVAL || status == -FI_ENODATA ? status : 0;
    }
    efac_path_init(endpoint);
    fill_in_address(endpoint);
    if (endpoint->config.expect_remote_peers) {
        efac_start_polling_device(endpoint);
    }
    return 0;
}

void efac_rails_close(efac_endpoint *endpoint)
{
    EFAC_FOREACH_RAIL (rail, endpoint) {
        efac_srd_rail_close(rail);
    }
    free(endpoint->rail);
    endpoint->rail = NULL;
    endpoint->rail_count = 0;
}

void efac_start_polling_device(efac_endpoint *endpoint)
{
    bool one_rail = endpoint->rail_count == 1 && !endpoint->rail->retired;
    endpoint->link.polling = one_rail ? EFAC_POLL_ONE_RAIL : EFAC_POLL_EACH_RAIL;
}

/* ---- Failure ---- */

static bool has_rail_left(const efac_endpoint *endpoint)
{
    EFAC_FOREACH_RAIL (rail, endpoint) {
        if (!rail->failure) {
            return true;
        }
    }
    return false;
}

static void report_lost_rail(efac_endpoint *endpoint, const efac_srd_rail *rail)
{
    efac_error cause;
    int code = efac_srd_status_explain(rail->failure, true, rail->device.name, &cause);
    if (!has_rail_left(endpoint)) {
        efac_events_push_error(endpoint, EFAC_NO_INDEX, code, &cause);
    } else if (endpoint->config.callbacks.notice) {
        efac_error warning;
        efac_error_set(&warning, 0, "lost a rail: %s The job goes on over the other rails.",
                       cause.text);
        endpoint->config.callbacks.notice(warning.text);
    }
}

static void fail_path_on(efac_endpoint *endpoint, efac_peer *peer, unsigned index)
{
    if (peer->link == EFAC_LINK_SRD && index < efac_path_count(peer)) {
        /* If no rail is left, report_lost_rail has told the user for all peers. */
        peer->failure_reported |= !has_rail_left(endpoint);
        efac_path_fail(endpoint, peer, index, endpoint->rail[index].failure);
    }
}

/* A failed NIC may never report its work, so the QP is destroyed and the work failed from here. */
static void retire_rail(efac_endpoint *endpoint, unsigned index)
{
    efac_srd_rail *rail = &endpoint->rail[index];
    efac_srd_ring_doorbell(rail);
    efac_srd_rail_stop(rail);
    efac_mr_cache_revoke(&rail->registrations, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
    rail->retired = true;
    efac_start_polling_device(endpoint);
    report_lost_rail(endpoint, rail);

    EFAC_FOREACH_PEER (peer, endpoint) {
        fail_path_on(endpoint, peer, index);
    }
    for (efac_srd_tx *tx = NULL; (tx = efac_srd_next_in_flight(rail, tx));) {
        efac_handle_completion(endpoint, index, tx, EFAC_SRD_FLUSHED, true);
    }
}

void efac_rails_review(efac_endpoint *endpoint)
{
    for (unsigned index = 0; index < endpoint->rail_count; index++) {
        efac_srd_rail *rail = &endpoint->rail[index];
        efac_mr_cache_apply_releases(&rail->registrations);
        if (rail->failure && !rail->retired) {
            retire_rail(endpoint, index);
        }
    }
}
