/* SPDX-License-Identifier: BSD-3-Clause */
/* The efa BTL: one-sided operations for osc/efa and osc/rdma, and active messages for pml/ob1. */
#ifndef OPAL_BTL_EFA_H
#define OPAL_BTL_EFA_H

#include "opal/mca/btl/efa/btl_efa_windows.h"

#include "opal/mca/btl/btl.h"

#include <stdatomic.h>

#define OPAL_BTL_EFA_FRAGMENT_MAX (64 * EFAC_KIB)
#define OPAL_BTL_EFA_LANDINGS_PER_PEER 8

/*
 * A writedata's 32 bits of immediate data begin with two for its kind. A fragment then has its tag
 * (bits 22 to 29), its landing slot (16 to 21), and a serial number that tells a duplicate.
 */
#define OPAL_BTL_EFA_KIND_MASK (UINT32_C(3) << 30)
#define OPAL_BTL_EFA_KIND_PUT (UINT32_C(1) << 30)
#define OPAL_BTL_EFA_KIND_FRAGMENT (UINT32_C(2) << 30)
#define OPAL_BTL_EFA_KIND_NOTICE (UINT32_C(3) << 30) /* the other bits are osc/efa's */

/* A credit from a peer to write one fragment into a landing slot; see btl_efa_landing.c. */
typedef struct opal_btl_efa_permit {
    efac_key key;
    uint64_t address;
    uint32_t data;  /* all of the CQ data but the tag */
    int32_t holder; /* the sender's own `number` for this peer, from its request */
} opal_btl_efa_permit;

typedef struct mca_btl_base_endpoint_t {
    fi_addr_t address;
    opal_process_name_t name;
    int32_t number;
    bool asked_for_permits;
    bool has_had_permit;
    efac_list awaiting_permits; /* of opal_btl_efa_large_send */
    unsigned permit_count;
    opal_btl_efa_permit permits[OPAL_BTL_EFA_LANDINGS_PER_PEER];
} opal_btl_efa_peer;

typedef struct opal_btl_efa_large_send {
    efac_list link;
    mca_btl_base_tag_t tag;
    efac_rma *writedata; /* filled in, but for what a permit supplies */
} opal_btl_efa_large_send;

/* A callback into Open MPI, queued so that it runs from the BTL's progress function only. */
typedef struct opal_btl_efa_deferred {
    efac_list link;
    void (*run)(struct opal_btl_efa_deferred *deferred);
} opal_btl_efa_deferred;

extern mca_btl_base_module_t opal_btl_efa_module;
extern bool opal_btl_efa_put_notify;
extern opal_mutex_t opal_btl_efa_lock;

/* btl_efa_progress.c */
void opal_btl_efa_defer(opal_btl_efa_deferred *deferred);
/* Empties the queue at finalize, since a later MPI session may start the BTL again. */
void opal_btl_efa_drop_deferred(void);
int opal_btl_efa_progress(void);
void opal_btl_efa_read_events(void);
void opal_btl_efa_count_notified(size_t bytes, unsigned puts);
void opal_btl_efa_register_notify_counters(const mca_base_component_t *component);

/* btl_efa.c */
opal_btl_efa_peer *opal_btl_efa_peer_numbered(int32_t number);
void opal_btl_efa_module_open(bool sends, bool threaded);
/* As opal_free_list_get, but stops the job when memory runs out. */
void *opal_btl_efa_list_get(opal_free_list_t *list);

/* btl_efa_rdma.c */
void opal_btl_efa_rdma_open(mca_btl_base_module_t *module, bool threaded);
void opal_btl_efa_rdma_close(void);

/* btl_efa_windows.c */
extern opal_btl_efa_windows opal_btl_efa_for_windows;
/* Returns false if too many regions are open. */
bool opal_btl_efa_register(void *base, size_t size, unsigned access,
                           mca_btl_base_registration_handle_t *handle);

/* btl_efa_send.c */
enum {
    OPAL_BTL_EFA_TAG_PERMIT_REQUEST = MCA_BTL_TAG_MAX + 1,
    OPAL_BTL_EFA_TAG_PERMIT
};
void opal_btl_efa_send_open(mca_btl_base_module_t *module);
void opal_btl_efa_send_close(void);
void opal_btl_efa_send_control(fi_addr_t address, int tag, const void *body, size_t size);

/* btl_efa_receive.c */
void opal_btl_efa_receive_open(void);
void opal_btl_efa_receive_close(void);
void opal_btl_efa_deliver(mca_btl_base_tag_t tag, void *bytes, size_t size);

/* btl_efa_landing.c */
void opal_btl_efa_landing_close(void);
/* Sends now or at the next permit. Returns false if the peer has never given one: use packets. */
bool opal_btl_efa_send_large(opal_btl_efa_peer *peer, opal_btl_efa_large_send *send);
void opal_btl_efa_grant_permits(const void *body, size_t size);
void opal_btl_efa_take_permit(const void *body, size_t size);
void opal_btl_efa_fragment_landed(const efac_event *event, fi_addr_t source);

/* Active messages go on MPI_COMM_NULL's context, whose negative tags are the MTL's. */
static inline efac_envelope opal_btl_efa_envelope(int32_t rank, int32_t tag)
{
    return (efac_envelope){.context = OPAL_COMMON_EFA_NULL_CONTEXT, .rank = rank, .tag = tag};
}

#endif
