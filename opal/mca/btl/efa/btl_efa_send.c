/* SPDX-License-Identifier: BSD-3-Clause */
/* Sending active messages: in packets, or as writedata when they are larger than one. */
#include "opal/mca/btl/efa/btl_efa.h"

#define SMALL_FRAGMENT_MAX 512
#define SMALL_PER_GROWTH 64
#define LARGE_PER_GROWTH 4

typedef struct opal_btl_efa_fragment_t {
    mca_btl_base_descriptor_t super;
    mca_btl_base_segment_t segment;
    efac_rma core;
    opal_btl_efa_peer *peer;
    opal_free_list_t *home;
    opal_btl_efa_large_send large;
    opal_btl_efa_deferred deferred;
    uint8_t bytes[];
} opal_btl_efa_fragment_t;

static opal_free_list_t small_fragments;
static opal_free_list_t large_fragments;
static size_t packet_payload;

static int free_fragment(IGNORED mca_btl_base_module_t *btl, mca_btl_base_descriptor_t *descriptor)
{
    opal_free_list_return(((opal_btl_efa_fragment_t *)descriptor)->home, &descriptor->super);
    return OPAL_SUCCESS;
}

static void run_send_callback(opal_btl_efa_deferred *deferred)
{
    opal_btl_efa_fragment_t *fragment = EFAC_CONTAINER(deferred, opal_btl_efa_fragment_t, deferred);
    mca_btl_base_descriptor_t *descriptor = &fragment->super;
    bool ours = descriptor->des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;
    if (descriptor->des_cbfunc) {
        descriptor->des_cbfunc(&opal_btl_efa_module, fragment->peer, descriptor,
                               fragment->core.request.status == 0 ? OPAL_SUCCESS
                                                                  : OPAL_ERR_UNREACH);
    }
    if (ours) {
        free_fragment(&opal_btl_efa_module, descriptor);
    }
}

static void complete_fragment(efac_request *request)
{
    opal_btl_efa_defer(&EFAC_CONTAINER(request, opal_btl_efa_fragment_t, core.request)->deferred);
}

static void construct_fragment(opal_btl_efa_fragment_t *fragment)
{
    fragment->super.des_segments = &fragment->segment;
    fragment->super.des_segment_count = 1;
    fragment->core =
        (efac_rma){.request = {.buffer = fragment->bytes, .complete = complete_fragment},
                   .operation = EFAC_WRITEDATA};
    fragment->deferred.run = run_send_callback;
}

static OBJ_CLASS_INSTANCE(opal_btl_efa_fragment_t, mca_btl_base_descriptor_t, construct_fragment,
                          NULL);

static opal_btl_efa_fragment_t *new_fragment(size_t size, uint32_t flags)
{
    opal_free_list_t *home = size <= SMALL_FRAGMENT_MAX ? &small_fragments : &large_fragments;
    opal_btl_efa_fragment_t *fragment = opal_btl_efa_list_get(home);
    fragment->home = home;
    fragment->segment.seg_addr.pval = fragment->bytes;
    fragment->segment.seg_len = size;
    fragment->super.des_flags = flags;
    fragment->super.des_cbfunc = NULL;
    fragment->super.order = MCA_BTL_NO_ORDER;
    return fragment;
}

static mca_btl_base_descriptor_t *allocate_fragment(IGNORED mca_btl_base_module_t *btl,
                                                    IGNORED opal_btl_efa_peer *peer,
                                                    IGNORED uint8_t order, size_t size,
                                                    uint32_t flags)
{
    return size <= OPAL_BTL_EFA_FRAGMENT_MAX ? &new_fragment(size, flags)->super : NULL;
}

static mca_btl_base_descriptor_t *prepare_source(mca_btl_base_module_t *btl,
                                                 opal_btl_efa_peer *peer,
                                                 opal_convertor_t *convertor, uint8_t order,
                                                 size_t reserve, size_t *size, uint32_t flags)
{
    *size = efac_min(*size, OPAL_BTL_EFA_FRAGMENT_MAX - reserve);
    mca_btl_base_descriptor_t *descriptor =
        allocate_fragment(btl, peer, order, reserve + *size, flags);
    if (descriptor && *size > 0) {
        struct iovec piece = {((opal_btl_efa_fragment_t *)descriptor)->bytes + reserve, *size};
        uint32_t pieces = 1;
        opal_convertor_pack(convertor, &piece, &pieces, size);
        descriptor->des_segments->seg_len = reserve + *size;
    }
    return descriptor;
}

/* These replies may be lost: their receiver does not wait for them, and may have finalized. */
static bool is_expendable(int tag)
{
    return tag == OPAL_BTL_EFA_TAG_PERMIT || tag == OPAL_COMMON_EFA_OB1_TAG_CID;
}

static int send_in_packets(fi_addr_t address, opal_btl_efa_fragment_t *fragment, int tag)
{
    efac_request *request = &fragment->core.request;
    request->envelope = opal_btl_efa_envelope(is_expendable(tag) ? EFAC_EXPENDABLE_RANK : 0, tag);
    request->size = fragment->segment.seg_len;
    if (!efac_try_send(opal_common_efa_endpoint, address, request->envelope, request->buffer,
                       request->size)) {
        return efac_send(opal_common_efa_endpoint, address, request);
    }
    request->status = 0;
    complete_fragment(request);
    return 0;
}

static int send_fragment(IGNORED mca_btl_base_module_t *btl, opal_btl_efa_peer *peer,
                         mca_btl_base_descriptor_t *descriptor, mca_btl_base_tag_t tag)
{
    opal_btl_efa_fragment_t *fragment = (opal_btl_efa_fragment_t *)descriptor;
    fragment->peer = peer;
    descriptor->des_flags |= MCA_BTL_DES_SEND_ALWAYS_CALLBACK;
    fragment->core.request.size = fragment->segment.seg_len;
    fragment->large = (opal_btl_efa_large_send){.tag = tag, .writedata = &fragment->core};
    if (fragment->segment.seg_len > packet_payload &&
        opal_btl_efa_send_large(peer, &fragment->large)) {
        return OPAL_SUCCESS;
    }
    return send_in_packets(peer->address, fragment, tag) == 0 ? OPAL_SUCCESS : OPAL_ERR_UNREACH;
}

void opal_btl_efa_send_control(fi_addr_t address, int tag, const void *body, size_t size)
{
    opal_btl_efa_fragment_t *fragment = new_fragment(size, MCA_BTL_DES_FLAGS_BTL_OWNERSHIP);
    memcpy(fragment->bytes, body, size);
    if (send_in_packets(address, fragment, tag) != 0) {
        free_fragment(&opal_btl_efa_module, &fragment->super);
    }
}

void opal_btl_efa_send_open(mca_btl_base_module_t *module)
{
    efac_info info;
    efac_query(opal_common_efa_endpoint, &info);
    packet_payload = info.packet_payload;
    opal_class_t *class = OBJ_CLASS(opal_btl_efa_fragment_t);
    opal_common_efa_free_list_init(&small_fragments, class, SMALL_FRAGMENT_MAX, SMALL_PER_GROWTH);
    opal_common_efa_free_list_init(&large_fragments, class, OPAL_BTL_EFA_FRAGMENT_MAX,
                                   LARGE_PER_GROWTH);
    module->btl_flags |= MCA_BTL_FLAGS_SEND;
    module->btl_eager_limit = OPAL_BTL_EFA_FRAGMENT_MAX;
    module->btl_rndv_eager_limit = OPAL_BTL_EFA_FRAGMENT_MAX;
    module->btl_max_send_size = OPAL_BTL_EFA_FRAGMENT_MAX;
    module->btl_rdma_pipeline_send_length = OPAL_BTL_EFA_FRAGMENT_MAX;
    module->btl_rdma_pipeline_frag_size = INT32_MAX;
    module->btl_min_rdma_pipeline_size = 2 * OPAL_BTL_EFA_FRAGMENT_MAX;
    module->btl_alloc = allocate_fragment;
    module->btl_free = free_fragment;
    module->btl_prepare_src = prepare_source;
    module->btl_send = send_fragment;
}

void opal_btl_efa_send_close(void)
{
    OBJ_DESTRUCT(&small_fragments);
    OBJ_DESTRUCT(&large_fragments);
}
