/* SPDX-License-Identifier: BSD-3-Clause */
/* The module: its peers, and opening and finalizing. */
#include "opal/mca/btl/efa/btl_efa.h"

#include "opal/class/opal_bitmap.h"
#include "opal/class/opal_pointer_array.h"

#define PEERS_PER_GROWTH 64

opal_mutex_t opal_btl_efa_lock = OPAL_MUTEX_STATIC_INIT;

static opal_pointer_array_t peers;

void *opal_btl_efa_list_get(opal_free_list_t *list)
{
    opal_free_list_item_t *item = opal_free_list_get(list);
    if (!item) {
        opal_common_efa_abort("out of memory. Fix: run fewer ranks per node, or keep fewer "
                              "one-sided operations outstanding.");
    }
    return item;
}

opal_btl_efa_peer *opal_btl_efa_peer_numbered(int32_t number)
{
    return opal_pointer_array_get_item(&peers, number);
}

static opal_btl_efa_peer *new_peer(const opal_proc_t *proc)
{
    opal_btl_efa_peer *peer = efac_alloc_zeroed(sizeof *peer);
    efac_list_init(&peer->awaiting_permits);
    peer->name = proc->proc_name;
    peer->address = opal_common_efa_address_of(peer->name);
    peer->number = opal_pointer_array_add(&peers, peer);
    return peer;
}

/* Stops the job if a peer cannot be reached, rather than leaving that peer to another BTL. */
static int add_procs(IGNORED mca_btl_base_module_t *btl, size_t count, opal_proc_t **procs,
                     opal_btl_efa_peer **added, opal_bitmap_t *reachable)
{
    opal_common_efa_start();
    for (size_t i = 0; i < count; i++) {
        added[i] = new_peer(procs[i]);
        if (reachable) {
            opal_bitmap_set_bit(reachable, (int)i);
        }
    }
    return OPAL_SUCCESS;
}

/* Peers are kept until finalize, so that a late permit never finds its number reused. */
static int del_procs(IGNORED mca_btl_base_module_t *btl, IGNORED size_t count,
                     IGNORED opal_proc_t **procs, IGNORED opal_btl_efa_peer **removed)
{
    return OPAL_SUCCESS;
}

static int finalize_btl(mca_btl_base_module_t *btl)
{
    opal_common_efa_close();
    opal_btl_efa_drop_deferred();
    opal_btl_efa_rdma_close();
    if (btl->btl_flags & MCA_BTL_FLAGS_SEND) {
        opal_btl_efa_send_close();
        opal_btl_efa_receive_close();
        opal_btl_efa_landing_close();
    }
    for (int number = 0; number < opal_pointer_array_get_size(&peers); number++) {
        free(opal_btl_efa_peer_numbered(number));
    }
    OBJ_DESTRUCT(&peers);
    return OPAL_SUCCESS;
}

void opal_btl_efa_module_open(bool sends, bool threaded)
{
    OBJ_CONSTRUCT(&peers, opal_pointer_array_t);
    opal_pointer_array_init(&peers, 0, INT32_MAX, PEERS_PER_GROWTH);
    opal_btl_efa_rdma_open(&opal_btl_efa_module, threaded);
    if (sends) {
        opal_btl_efa_send_open(&opal_btl_efa_module);
        opal_btl_efa_receive_open();
    }
}

/* Latency and bandwidth only rank us among the BTLs; they are not measurements. */
mca_btl_base_module_t opal_btl_efa_module = {
    .btl_exclusivity = MCA_BTL_EXCLUSIVITY_DEFAULT,
    .btl_latency = 4,
    .btl_bandwidth = 100000,
    .btl_add_procs = add_procs,
    .btl_del_procs = del_procs,
    .btl_finalize = finalize_btl,
};
