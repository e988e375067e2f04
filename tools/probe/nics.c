/* Finds this node's EFA NICs. */
#include <errno.h>
#include <infiniband/efadv.h>
#include <stdlib.h>
#include <string.h>

#include "tools/probe/probe.h"

static bool is_wanted(struct ibv_device *device)
{
    const char *list = getenv("OMPI_MCA_mtl_efa_devices");
    const char *name = ibv_get_device_name(device);
    if (list == NULL || *list == '\0') {
        return true;
    }
    return strcspn(list, ",") == strlen(name) && strncmp(list, name, strlen(name)) == 0;
}

static bool read_efa_gid(struct ibv_context *context, union ibv_gid *gid)
{
    struct efadv_device_attr efa;
    return efadv_query_device(context, &efa, sizeof(efa)) == 0 &&
           ibv_query_gid(context, 1, 0, gid) == 0;
}

void nics_open(struct nics *nics)
{
    *nics = (struct nics){0};
    int listed = 0;
    struct ibv_device **devices = ibv_get_device_list(&listed);
    require(devices != NULL, "list the RDMA devices");
    for (int i = 0; i < listed && i < PROBE_MAX_NICS; i++) {
        struct ibv_context *context = ibv_open_device(devices[i]);
        if (context == NULL) {
            continue;
        }
        if (read_efa_gid(context, &nics->gids[i]) && nics->chosen == NULL &&
            is_wanted(devices[i])) {
            nics->chosen = context;
        } else {
            ibv_close_device(context);
        }
    }
    ibv_free_device_list(devices);
    errno = ENODEV;
    require(nics->chosen != NULL, "open an EFA device");
}
