/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/host.h"

#include <errno.h>

#define NO_AH_NUMBER UINT16_MAX

void efac_srd_hosts_init(efac_srd_hosts *hosts, efac_srd_device *device)
{
    *hosts = (efac_srd_hosts){.device = device, .share = UINT32_MAX};
    efac_list_init(&hosts->connected);
}

static void disconnect(efac_srd_hosts *hosts, efac_srd_host *host)
{
    if (host->ah) {
        ibv_destroy_ah(host->ah);
        host->ah = NULL;
        hosts->connected_count--;
        if (host->ah_number != NO_AH_NUMBER) {
            hosts->by_ah_number[host->ah_number] = NULL;
        }
        efac_list_remove(&host->age);
    }
}

static void forget(efac_srd_hosts *hosts, efac_srd_host *host)
{
    disconnect(hosts, host);
    efac_map_remove(&hosts->by_gid, &host->node);
    free(host->peer_by_qpn);
    free(host);
}

void efac_srd_hosts_clear(efac_srd_hosts *hosts)
{
    for (efac_map_node *node = hosts->by_gid.first, *next; node; node = next) {
        next = efac_map_next(node);
        forget(hosts, EFAC_CONTAINER(node, efac_srd_host, node));
    }
    free(hosts->by_ah_number);
}

efac_srd_host *efac_srd_host_get(efac_srd_hosts *hosts, const uint8_t gid[16])
{
    efac_srd_host *host;
    efac_map_node *node = efac_map_find(&hosts->by_gid, gid, sizeof host->gid);
    if (node) {
        host = EFAC_CONTAINER(node, efac_srd_host, node);
    } else {
        host = efac_alloc_zeroed(sizeof *host);
        memcpy(host->gid.raw, gid, sizeof host->gid);
        efac_map_add(&hosts->by_gid, &host->node, &host->gid, sizeof host->gid);
    }
    host->peers++;
    return host;
}

void efac_srd_host_put(efac_srd_hosts *hosts, efac_srd_host *host)
{
    if (--host->peers == 0) {
        forget(hosts, host);
    }
}

static void index_by_ah_number(efac_srd_hosts *hosts, efac_srd_host *host)
{
    struct efadv_ah_attr attributes;
    host->ah_number =
        efadv_query_ah(host->ah, &attributes, sizeof attributes) ? NO_AH_NUMBER : attributes.ahn;
    if (host->ah_number == NO_AH_NUMBER) {
        return;
    }
    if (host->ah_number >= hosts->ah_number_capacity) {
        hosts->by_ah_number = efac_grow(hosts->by_ah_number, sizeof(void *),
                                        &hosts->ah_number_capacity, host->ah_number + 1U);
    }
    hosts->by_ah_number[host->ah_number] = host;
}

void efac_srd_host_name_peer(efac_srd_host *host, uint16_t qpn, uint32_t handle)
{
    if (qpn >= host->qpn_capacity) {
        host->peer_by_qpn =
            efac_grow(host->peer_by_qpn, sizeof handle, &host->qpn_capacity, qpn + 1U);
    }
    host->peer_by_qpn[qpn] = handle;
}

void efac_srd_host_forget_peer(efac_srd_host *host, uint16_t qpn, uint32_t handle)
{
    if (qpn < host->qpn_capacity && host->peer_by_qpn[qpn] == handle) {
        host->peer_by_qpn[qpn] = 0;
    }
}

uint32_t efac_srd_hosts_find_peer(const efac_srd_hosts *hosts, uint16_t ah_number, uint16_t qpn)
{
    const efac_srd_host *host =
        ah_number < hosts->ah_number_capacity ? hosts->by_ah_number[ah_number] : NULL;
    return host && qpn < host->qpn_capacity ? host->peer_by_qpn[qpn] : 0;
}

int efac_srd_host_connect(efac_srd_hosts *hosts, efac_srd_host *host, efac_error *error)
{
    const efac_srd_device *device = hosts->device;
    struct ibv_ah_attr attributes = {.is_global = 1, .port_num = 1, .grh.dgid = host->gid};
    errno = ENOMEM;
    host->ah =
        hosts->connected_count < hosts->share ? ibv_create_ah(device->pd, &attributes) : NULL;
    if (host->ah) {
        efac_list_append(&hosts->connected, &host->age);
        hosts->connected_count++;
        index_by_ah_number(hosts, host);
        return 0;
    }
    if (errno == ENOMEM) {
        hosts->share = (uint32_t)efac_max(hosts->connected_count, 1);
        return efac_error_set(error, -FI_ENOSPC,
                              "%s has no address handle left of its %u. Fix: run fewer ranks per "
                              "device, or end other jobs that use it.",
                              device->name, device->max_ahs);
    }
    return efac_error_set(error, -FI_EHOSTUNREACH,
                          "%s refuses its address: %s. Fix: put both instances in one "
                          "availability zone and subnet.",
                          device->name, strerror(errno));
}

bool efac_srd_host_try_connect(efac_srd_hosts *hosts, efac_srd_host *host)
{
    efac_error ignored;
    return host->ah || efac_srd_host_connect(hosts, host, &ignored) == 0;
}

void efac_srd_hosts_reserve_one(efac_srd_hosts *hosts)
{
    efac_srd_host_try_connect(hosts, efac_srd_host_get(hosts, hosts->device->gid.raw));
}

bool efac_srd_hosts_disconnect_idlest(efac_srd_hosts *hosts)
{
    EFAC_LIST_FOREACH (link, &hosts->connected) {
        efac_srd_host *host = EFAC_CONTAINER(link, efac_srd_host, age);
        if (host->users == 0) {
            disconnect(hosts, host);
            return true;
        }
    }
    return false;
}
