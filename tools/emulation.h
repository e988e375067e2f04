#ifndef TOOLS_EMULATION_H
#define TOOLS_EMULATION_H

#include <infiniband/verbs.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <sys/vfs.h>

/* What the doctor says of such a NIC, and the selftest looks for. */
#define EMULATED_MARK " (software, not EFA hardware)"

/* Only the kernel can put a device in the real sysfs. One that cannot be shown to be there is
 * taken for software, so that a doubt never passes for hardware. */
static inline bool is_emulated(const struct ibv_context *context)
{
    struct statfs where;
    return statfs(context->device->ibdev_path, &where) != 0 || where.f_type != SYSFS_MAGIC;
}

#endif
