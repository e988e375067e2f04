/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/srd/host.h"

#include <errno.h>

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
        efac_list_remove(&host->age);
    }
}

static void forget(efac_srd_hosts *hosts, efac_srd_host *host)
{
    disconnect(hosts, host);
    efac_map_remove(&hosts->by_gid, &host->node);
    free(host);
}

void efac_srd_hosts_clear(efac_srd_hosts *hosts)
{
    for (efac_map_node *node = hosts->by_gid.first, *next; node; node = next) {
        next = efac_map_next(node);
        forget(hosts, EFAC_CONTAINER(node, efac_srd_host, node));
    }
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

void efac_srd_hosts_reserve_one(efac_srd_hosts *hosts)
{
    efac_error reported_by_first_send;
    efac_srd_host_connect(hosts, efac_srd_host_get(hosts, hosts->device->gid.raw),
                          &reported_by_first_send);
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
