/* SPDX-License-Identifier: BSD-3-Clause */
/* Active messages that come in packets. A few receives stay posted; the core queues the rest. */
#include "opal/mca/btl/efa/btl_efa.h"

#define RECEIVES 8

typedef struct receive {
    efac_request request;
    opal_btl_efa_deferred deferred;
    _Alignas(max_align_t) uint8_t bytes[OPAL_BTL_EFA_FRAGMENT_MAX];
} receive;

static receive *receives;

void opal_btl_efa_deliver(mca_btl_base_tag_t tag, void *bytes, size_t size)
{
    if (tag >= MCA_BTL_TAG_MAX || !mca_btl_base_active_message_trigger[tag].cbfunc) {
        opal_common_efa_abort("received an active message with tag %u, for which this rank has no "
                              "handler. Fix: start all ranks with the same --mca pml.",
                              tag);
    }
    opal_common_efa_call_receiver(&opal_btl_efa_module, tag, bytes, size);
}

static void post_receive(receive *posted)
{
    posted->request.envelope = opal_btl_efa_envelope(EFAC_ANY_RANK, EFAC_ANY_TAG);
    efac_receive(opal_common_efa_endpoint, &posted->request);
}

static void dispatch_and_repost(opal_btl_efa_deferred *deferred)
{
    receive *done = EFAC_CONTAINER(deferred, receive, deferred);
    int32_t tag = done->request.envelope.tag;
    size_t size = done->request.received;
    if (done->request.status != 0 || tag > OPAL_BTL_EFA_TAG_PERMIT) {
        opal_common_efa_abort("an active message arrived damaged. Fix: install the same release of "
                              "ompi-efa on every node.");
    } else if (tag == OPAL_BTL_EFA_TAG_PERMIT_REQUEST) {
        opal_btl_efa_grant_permits(done->bytes, size);
    } else if (tag == OPAL_BTL_EFA_TAG_PERMIT) {
        opal_btl_efa_take_permit(done->bytes, size);
    } else {
        opal_btl_efa_deliver((mca_btl_base_tag_t)tag, done->bytes, size);
    }
    post_receive(done);
}

static void complete_receive(efac_request *request)
{
    opal_btl_efa_defer(&EFAC_CONTAINER(request, receive, request)->deferred);
}

void opal_btl_efa_receive_open(void)
{
    receives = efac_alloc_zeroed(RECEIVES * sizeof *receives);
    for (receive *each = receives; each < receives + RECEIVES; each++) {
        each->request = (efac_request){
            .buffer = each->bytes, .size = sizeof each->bytes, .complete = complete_receive};
        each->deferred.run = dispatch_and_repost;
        post_receive(each);
    }
}

void opal_btl_efa_receive_close(void)
{
    free(receives);
}
