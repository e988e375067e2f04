/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/rdm/tag/bounce.h"

#include <string.h>

static efac_bounce *new_bounce(const efac_endpoint *endpoint, size_t capacity)
{
    efac_bounce *bounce = efac_alloc(sizeof *bounce);
    *bounce =
        (efac_bounce){&endpoint->config.callbacks, efac_alloc(capacity), .capacity = capacity};
    return bounce;
}

void efac_bounce_free(efac_bounce *bounce)
{
    free(bounce->bytes);
    free(bounce);
}

/* ---- Sends ---- */

void efac_report_short_datatype(void)
{
    efac_fatal("a datatype ended before its stated size. Fix: look for a stray write in the "
               "application, or a datatype that was freed twice.");
}

static void pack_piece(const efac_request *request)
{
    efac_bounce *bounce = request->bounce;
    size_t size = efac_min(bounce->capacity, request->size - bounce->packed);
    bounce->start = 0;
    bounce->end = bounce->callbacks->pack(request->packer, bounce->bytes, size);
    bounce->packed += bounce->end;
    if (bounce->end == 0) {
        efac_report_short_datatype();
    }
}

void efac_bounce_open_send(const efac_endpoint *endpoint, efac_request *request)
{
    size_t most = efac_max(EFAC_BOUNCE_PIECE, endpoint->config.rendezvous_size);
    request->bounce = new_bounce(endpoint, efac_min(request->size, most));
    pack_piece(request);
}

void efac_bounce_read(const efac_request *request, uint8_t *to, size_t size)
{
    efac_bounce *bounce = request->bounce;
    for (size_t done = 0, part; done < size; done += part) {
        if (bounce->start == bounce->end) {
            pack_piece(request);
        }
        part = efac_min(size - done, bounce->end - bounce->start);
        memcpy(to + done, bounce->bytes + bounce->start, part);
        bounce->start += part;
    }
}

/* ---- Receives ---- */

/* Keeps the start of an element that the piece cuts. */
static void unpack_piece(const efac_request *request, efac_bounce *bounce, bool last)
{
    size_t used = bounce->callbacks->unpack(request->packer, bounce->bytes, bounce->end, last);
    bounce->end -= used;
    memmove(bounce->bytes, bounce->bytes + used, bounce->end);
}

static void grow(efac_bounce *bounce, size_t needed, size_t most)
{
    bounce->capacity = efac_min(efac_max(needed, 2 * bounce->capacity), most);
    bounce->bytes = realloc(bounce->bytes, bounce->capacity);
    if (!bounce->bytes) {
        efac_out_of_memory(bounce->capacity);
    }
}

void efac_bounce_write(const efac_endpoint *endpoint, const efac_request *request,
                       efac_bounce **bounce, const void *from, size_t size)
{
    if (!*bounce) {
        *bounce = new_bounce(endpoint, efac_min(request->size, EFAC_BOUNCE_PIECE));
    }
    efac_bounce *into = *bounce;
    if (into->end > 0 && into->end + size > EFAC_BOUNCE_PIECE && !endpoint->caller_is_away) {
        unpack_piece(request, into, false);
    }
    if (into->end + size > into->capacity) {
        grow(into, into->end + size, request->size);
    }
    memcpy(into->bytes + into->end, from, size);
    into->end += size;
}

static void unpack_rest(efac_request *request)
{
    efac_bounce *bounce = request->bounce;
    if (bounce->end > 0 && (request->status == 0 || request->status == -FI_ETRUNC)) {
        unpack_piece(request, bounce, true);
    }
    request->complete = bounce->complete;
    efac_bounce_free(bounce);
}

static void unpack_and_complete(efac_request *request)
{
    unpack_rest(request);
    request->complete(request);
}

void efac_bounce_end_receive(efac_request *request, efac_bounce *bounce)
{
    if (!request) {
        efac_bounce_free(bounce);
        return;
    }
    bounce->complete = request->complete;
    request->bounce = bounce;
    request->complete = unpack_and_complete;
}

void efac_bounce_write_whole(const efac_endpoint *endpoint, efac_request *request, const void *from,
                             size_t size)
{
    if (size > 0) {
        efac_bounce *bounce = new_bounce(endpoint, size);
        efac_bounce_write(endpoint, request, &bounce, from, size);
        efac_bounce_end_receive(request, bounce);
    }
}

void efac_bounce_settle(efac_list *completed)
{
    for (efac_list *link = completed; link; link = link->next) {
        efac_request *request = EFAC_CONTAINER(link, efac_request, link);
        if (request->complete == unpack_and_complete) {
            unpack_rest(request);
        }
    }
}
