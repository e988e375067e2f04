/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps this rank's PMIx sockets open until the process ends. When one closes, the server takes the
 * rank out of every fence under way, and sometimes out of all later ones. PMIx is still finalized,
 * which ends its thread and tells the launcher that the rank may exit. Once the open sockets would
 * cost the node's daemon too many descriptors, PMIx stays initialized until exit instead.
 */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#if OMPI_MAJOR_VERSION > 4

#include "opal/runtime/opal_params_core.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define SOCKETS_KEPT_PER_NODE 32

static unsigned local_ranks;
static unsigned sockets_kept;
static pid_t holder; /* a forked child inherits the exit handler, but not the connection */
static bool exiting;

/* Replaces shutdown(). PMIx closes its descriptor next, so a duplicate holds the socket open. */
static int keep_socket(int descriptor, int how)
{
    return fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) >= 0 ? 0
                                                                      : shutdown(descriptor, how);
}

static pmix_status_t finalize_but_keep_socket(const pmix_info_t *info, size_t count)
{
    const void *libpmix = (const void *)PMIx_Finalize;
    opal_common_efa_redirect(libpmix, "shutdown", (void *)keep_socket);
    pmix_status_t status = PMIx_Finalize(info, count);
    opal_common_efa_redirect(libpmix, "shutdown", (void *)shutdown);
    return status;
}

/* A session that is still open is left to the program's own exit handlers. */
static void finalize_at_exit(void)
{
    exiting = true;
    if (holder == getpid() && !opal_initialized) {
        PMIx_Finalize(NULL, 0);
    }
}

/* Replaces PMIx_Finalize. While OPAL is initialized, the call only drops a second reference. */
static pmix_status_t finalize_or_hold(const pmix_info_t *info, size_t count)
{
    if (opal_initialized || opal_process_info.is_singleton) {
        return PMIx_Finalize(info, count);
    }
    if (sockets_kept * local_ranks < SOCKETS_KEPT_PER_NODE || exiting) {
        sockets_kept++;
        return finalize_but_keep_socket(info, count);
    }
    if (!holder) {
        holder = getpid();
        atexit(finalize_at_exit);
    }
    return PMIX_SUCCESS;
}

#endif

void opal_common_efa_keep_launcher_connection(void)
{
#if OMPI_MAJOR_VERSION > 4
    local_ranks = (unsigned)opal_process_info.num_local_peers + 1;
    opal_common_efa_redirect(ompi_communicator_t_class.cls_name, "PMIx_Finalize",
                             (void *)finalize_or_hold);
#endif
}
