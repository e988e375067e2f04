/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Only two kinds of ioctl method are served: the GID queries, and INVOKE_WRITE, which wraps the
 * commands of the older write() interface. libibverbs falls back to those for every other verb.
 */
#include "command.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <string.h>

#include "ah.h"
#include "context.h"
#include "cq.h"
#include "host.h"
#include "memlock.h"
#include "memory.h"
#include "qp.h"
#include "qp_state.h"
#include "query.h"
#include "wire.h"

#define PLAIN(name) IB_USER_VERBS_CMD_##name
#define EXTENDED(name) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_CMD_##name)

static const struct handler {
    uint32_t number;
    bool reaches_firmware;
    int (*run)(const struct command *command);
} handlers[] = {
    {PLAIN(GET_CONTEXT), false, query_context},
    {PLAIN(QUERY_DEVICE), false, query_device},
    {EXTENDED(QUERY_DEVICE), false, query_device},
    {PLAIN(QUERY_PORT), false, query_port},
    {PLAIN(ALLOC_PD), true, pd_create},
    {PLAIN(DEALLOC_PD), true, pd_destroy},
    {PLAIN(REG_MR), true, mr_create},
    {PLAIN(DEREG_MR), true, mr_destroy},
    {PLAIN(CREATE_AH), true, ah_create},
    {PLAIN(DESTROY_AH), true, ah_destroy},
    {PLAIN(CREATE_COMP_CHANNEL), false, cq_create_channel},
    {PLAIN(CREATE_CQ), true, cq_create},
    {EXTENDED(CREATE_CQ), true, cq_create_extended},
    {PLAIN(DESTROY_CQ), true, cq_destroy},
    {PLAIN(CREATE_QP), true, qp_create},
    {PLAIN(MODIFY_QP), true, qp_modify},
    {PLAIN(QUERY_QP), false, qp_query},
    {PLAIN(DESTROY_QP), true, qp_destroy},
};

void span_write(struct span to, const void *from, size_t bytes)
{
    if (!to.data) {
        return;
    }
    memset(to.data, 0, to.bytes);
    if (bytes) {
        memcpy(to.data, from, bytes < to.bytes ? bytes : to.bytes);
    }
}

void span_read(struct span from, void *to, size_t bytes)
{
    span_write((struct span){to, bytes}, from.data, from.bytes);
}

static struct ib_uverbs_attr *find_attribute(struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
    for (uint16_t i = 0; i < header->num_attrs; i++) {
        if (header->attrs[i].attr_id == id) {
            return &header->attrs[i];
        }
    }
    return NULL;
}

static struct span output(struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
    struct ib_uverbs_attr *attribute = find_attribute(header, id);

    return attribute ? (struct span){(void *)(uintptr_t)attribute->data, attribute->len}
                     : (struct span){NULL, 0};
}

/* An input that fits stands in the place of its pointer. */
static struct span input(struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
    struct ib_uverbs_attr *attribute = find_attribute(header, id);

    if (attribute && attribute->len <= sizeof(attribute->data)) {
        return (struct span){&attribute->data, attribute->len};
    }
    return output(header, id);
}

static uint64_t integer(struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
    uint64_t value;

    SPAN_READ(input(header, id), value);
    return value;
}

/* The kernel pins a registration's pages first, so even one that the firmware refuses pays. */
static uint64_t firmware_ns(const struct command *command, uint32_t number)
{
    struct ib_uverbs_reg_mr request;

    if (number != PLAIN(REG_MR)) {
        return wire_command_ns(0);
    }
    SPAN_READ(command->request, request);
    return wire_command_ns(
        request.length <= NIC_MAX_MR_BYTES ? memlock_pages(request.start, request.length) : 0);
}

static int invoke_write(struct context *context, struct ib_uverbs_ioctl_hdr *header,
                        uint64_t *wait_ns)
{
    uint64_t number = integer(header, UVERBS_ATTR_WRITE_CMD);
    struct command command = {
        .context = context,
        .nic = context_nic(context),
        .request = input(header, UVERBS_ATTR_CORE_IN),
        .reply = output(header, UVERBS_ATTR_CORE_OUT),
        .driver_request = input(header, UVERBS_ATTR_UHW_IN),
        .driver_reply = output(header, UVERBS_ATTR_UHW_OUT),
    };

    /* libibverbs probes for this method with an empty request. */
    if (!command.request.bytes) {
        return ENOSPC;
    }
    for (size_t i = 0; i < sizeof(handlers) / sizeof(handlers[0]); i++) {
        if (handlers[i].number == number) {
            command.nic->counts.firmware_commands += handlers[i].reaches_firmware;
            *wait_ns = handlers[i].reaches_firmware ? firmware_ns(&command, handlers[i].number) : 0;
            return handlers[i].run(&command);
        }
    }
    return EOPNOTSUPP;
}

static void write_gid_entry(const struct context *context, struct span to)
{
    struct ib_uverbs_gid_entry entry = {.port_num = 1, .gid_type = IB_UVERBS_GID_TYPE_IB};

    nic_gid(context_nic(context), (uint8_t *)entry.gid);
    SPAN_WRITE(to, entry);
}

static int query_gid_entry(const struct context *context, struct ib_uverbs_ioctl_hdr *header)
{
    if (integer(header, UVERBS_ATTR_QUERY_GID_ENTRY_PORT) != 1 ||
        integer(header, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX) != 0) {
        return EINVAL;
    }
    write_gid_entry(context, output(header, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY));
    return 0;
}

static int query_gid_table(const struct context *context, struct ib_uverbs_ioctl_hdr *header)
{
    struct span table = output(header, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
    uint64_t entries = 1;

    if (!table.bytes) {
        return EINVAL;
    }
    write_gid_entry(context, table);
    SPAN_WRITE(output(header, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES), entries);
    return 0;
}

static int run_device_method(struct context *context, struct ib_uverbs_ioctl_hdr *header,
                             uint64_t *wait_ns)
{
    switch (header->method_id) {
    case UVERBS_METHOD_INVOKE_WRITE:
        return invoke_write(context, header, wait_ns);
    case UVERBS_METHOD_QUERY_GID_ENTRY:
        return query_gid_entry(context, header);
    case UVERBS_METHOD_QUERY_GID_TABLE:
        return query_gid_table(context, header);
    default:
        return EPROTONOSUPPORT;
    }
}

int softefa_command_run(struct context *context, struct ib_uverbs_ioctl_hdr *header)
{
    if (header->object_id != UVERBS_OBJECT_DEVICE) {
        return EPROTONOSUPPORT;
    }
    uint64_t wait_ns = 0;

    fabric_lock();
    int error = run_device_method(context, header, &wait_ns);
    fabric_unlock();
    if (wait_ns) {
        wire_wait(wait_ns);
    }
    return error;
}
