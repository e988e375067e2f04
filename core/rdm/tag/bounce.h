/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Bounce buffers: host memory between a GPU's and the packets. A GPU copy has a high fixed cost, so
 * it moves a large piece, while the link carries the piece before.
 *
 * Only callers copy: a GPU's context belongs to a thread, and the program may be capturing its
 * streams. The helper sends what is in a bounce buffer already, and adds to one what arrives.
 */
#ifndef EFAC_RDM_TAG_BOUNCE_H
#define EFAC_RDM_TAG_BOUNCE_H

#include "core/rdm/base/endpoint.h"

#define EFAC_BOUNCE_PIECE (512 * EFAC_KIB)

/* Holds `bytes[start]` to `bytes[end - 1]`. */
typedef struct efac_bounce {
    const efac_callbacks *callbacks;
    uint8_t *bytes;
    size_t capacity;
    size_t start;
    size_t end;
    size_t packed;                           /* of a send, in all */
    void (*complete)(efac_request *request); /* of a receive, while ours stands in for it */
} efac_bounce;

EFAC_INLINE bool efac_is_on_gpu(const efac_request *request)
{
    return request->packer && request->memory == EFAC_MEMORY_GPU;
}

/* Stops the job, for a packer that gives no more bytes. */
EFAC_COLD _Noreturn void efac_report_short_datatype(void);
void efac_bounce_free(efac_bounce *bounce);

/* Sets the send's `bounce`, filled with an eager message or the first piece. Needs no lock. */
void efac_bounce_open_send(const efac_endpoint *endpoint, efac_request *request);
/* Takes the send's next bytes. The helper may ask only for those that have been packed. */
void efac_bounce_read(const efac_request *request, uint8_t *to, size_t size);

/* Adds a receive's next bytes to `*bounce`, which starts as NULL. */
void efac_bounce_write(const efac_endpoint *endpoint, const efac_request *request,
                       efac_bounce **bounce, const void *from, size_t size);
/* Has the receive's callback first unpack what is left, and free the buffer. Takes NULL for
 * a receive that is abandoned. */
void efac_bounce_end_receive(efac_request *request, efac_bounce *bounce);
/* Does both for a message that is all there. */
void efac_bounce_write_whole(const efac_endpoint *endpoint, efac_request *request, const void *from,
                             size_t size);
/* Unpacks what these completed requests have left, for a caller that runs no callback. */
void efac_bounce_settle(efac_list *completed);

#endif
