/* SPDX-License-Identifier: BSD-3-Clause */
#include "host.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A GID is this link-local prefix, then the NIC's index + 1. */
static const uint8_t gid_prefix[GID_BYTES - sizeof(uint32_t)] = {0xfe, 0x80, [8] = 0x0e, 0xfa};

static char chosen_name[HOST_NAME_BYTES];
static struct host *own_host;

struct host *host_find(const char *name)
{
    for (uint32_t i = 0; name[0] && i < fabric->host_count; i++) {
        if (strcmp(fabric->hosts[i].name, name) == 0) {
            return &fabric->hosts[i];
        }
    }
    return NULL;
}

static struct host *add_host(const char *name)
{
    if (nic_count() + fabric->nics_per_host > FABRIC_MAX_NICS) {
        complain("one run holds at most %d NICs over all its hosts. Split the work over several "
                 "runs, or name hosts with SOFTEFA_HOST.",
                 FABRIC_MAX_NICS);
        return NULL;
    }
    struct host *host = &fabric->hosts[fabric->host_count++];
    snprintf(host->name, sizeof(host->name), "%s", name);
    return host;
}

static bool name_fits(const char *name)
{
    if (strlen(name) >= HOST_NAME_BYTES) {
        complain("the host name '%s' is too long. Use at most %d bytes.", name,
                 HOST_NAME_BYTES - 1);
        return false;
    }
    return true;
}

struct host *host_of_process(void)
{
    const char *name = chosen_name[0] ? chosen_name : getenv("SOFTEFA_HOST");

    if (!name || !name[0]) {
        if (!own_host) {
            own_host = add_host("");
        }
        return own_host;
    }
    if (!name_fits(name)) {
        return NULL;
    }
    struct host *host = host_find(name);
    return host ? host : add_host(name);
}

bool host_choose(const char *name)
{
    if (name && !name_fits(name)) {
        return false;
    }
    snprintf(chosen_name, sizeof(chosen_name), "%s", name ? name : "");
    return true;
}

void host_forget_own(void)
{
    own_host = NULL;
}

struct nic *host_nic(const struct host *host, uint32_t number)
{
    return &fabric->nics[INDEX_OF(host, hosts) * fabric->nics_per_host + number];
}

struct softefa_counts host_counts(const struct host *host)
{
    struct softefa_counts total = {0};
    const struct nic *first = host ? host_nic(host, 0) : fabric->nics;
    uint32_t nics = host ? fabric->nics_per_host : nic_count();

    for (uint32_t i = 0; i < nics; i++) {
#define ADD_COUNT(name) total.name += first[i].counts.name;
        SOFTEFA_COUNTS(ADD_COUNT)
#undef ADD_COUNT
    }
    return total;
}

void nic_gid(const struct nic *nic, uint8_t gid[GID_BYTES])
{
    uint32_t suffix = htobe32(INDEX_OF(nic, nics) + 1);

    memcpy(gid, gid_prefix, sizeof(gid_prefix));
    memcpy(gid + sizeof(gid_prefix), &suffix, sizeof(suffix));
}

struct nic *nic_with_gid(const uint8_t gid[GID_BYTES])
{
    uint32_t suffix;

    memcpy(&suffix, gid + sizeof(gid_prefix), sizeof(suffix));
    uint32_t index = be32toh(suffix) - 1;
    if (memcmp(gid, gid_prefix, sizeof(gid_prefix)) != 0 || index >= nic_count()) {
        return NULL;
    }
    return &fabric->nics[index];
}
