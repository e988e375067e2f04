/* SPDX-License-Identifier: BSD-3-Clause */
/* pml_dump, which a debugger calls. */
#include "opal/mca/common/efa/why/builder.h"
#include "opal/mca/common/efa/why/words.h"

#include <inttypes.h>

#define LINES_MAX 1000

typedef struct dump {
    why_builder builder;
    const ompi_communicator_t *comm;
    FILE *out;
    size_t count;
} dump;

static void put_line(dump *to, const char *what, why_item item)
{
    if (to->comm && to->builder.scope_objects[item.scope] != to->comm) {
        return;
    }
    if (to->count++ < LINES_MAX) {
        fprintf(to->out, "  %s ", what);
        why_put_item(to->out, to->builder.snapshot, &item);
        fprintf(to->out, ", %" PRIu64 " bytes\n", item.size);
    }
}

static bool is_wanted(const dump *to, uint32_t context)
{
    return to->comm ? context == opal_common_efa_context_of(to->comm)
                    : context != OPAL_COMMON_EFA_NULL_CONTEXT;
}

static void dump_posted(void *argument, const efac_request *receive)
{
    dump *to = argument;
    if (is_wanted(to, receive->envelope.context)) {
        put_line(to, "posted receive:",
                 why_item_from(&to->builder, WHY_RECEIVE, receive->envelope, receive->size));
    }
}

static void dump_send(void *argument, uint64_t peer, const efac_request *send)
{
    dump *to = argument;
    if (is_wanted(to, send->envelope.context)) {
        put_line(to, "unfinished send: waits for", why_item_to(&to->builder, peer, send));
    }
}

static bool dump_unexpected(void *argument, efac_envelope envelope, size_t size)
{
    dump *to = argument;
    if (is_wanted(to, envelope.context)) {
        put_line(
            to, "unexpected message:", why_item_from(&to->builder, WHY_UNRECEIVED, envelope, size));
    }
    return is_wanted(to, envelope.context);
}

/* Returns how many entries there are. */
static size_t dump_queues(FILE *out, const ompi_communicator_t *comm)
{
    dump to = {.comm = comm == MPI_COMM_NULL ? NULL : comm, .out = out};
    why_builder_begin(&to.builder, NULL);
    efac_inspect(opal_common_efa_endpoint,
                 &(efac_inspector){dump_posted, dump_send, dump_unexpected, NULL}, &to);
    free(why_builder_end(&to.builder));
    return to.count;
}

int why_dump_queues(ompi_communicator_t *comm, IGNORED int verbose)
{
    if (!opal_common_efa_endpoint) {
        return OMPI_SUCCESS;
    }
    char *text;
    size_t size;
    FILE *out = why_open_text(&text, &size);
    fprintf(out, "ompi-efa queues: rank %u on %s\n", (unsigned)OPAL_PROC_MY_NAME.vpid,
            opal_process_info.nodename);
    efac_am_enter(opal_common_efa_endpoint);
    size_t count = dump_queues(out, comm);
    efac_am_leave(opal_common_efa_endpoint);
    fprintf(out, "  %zu in all\n", count);
    fclose(out);
    fputs(text, stderr);
    free(text);
    return OMPI_SUCCESS;
}
