/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps the launcher from losing count of a rank between two MPI sessions, on Open MPI 5.
 *
 * Open MPI finalizes PMIx with the last session and connects again for the next. When a socket
 * closes, the PMIx server takes its rank out of every fence under way, and sometimes out of all
 * later ones. The next MPI_Session_init then hangs. So no socket closes before the process ends:
 *
 * - PMIx is finalized as usual, which ends its thread and tells the launcher that the rank may
 * exit. Only its socket stays open.
 * - Once those sockets would cost the node's daemon too many descriptors, PMIx stays initialized
 *   until exit.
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

/* PMIx closes its own descriptor next. */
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

/* The program's own exit handlers may still use a session. */
static void finalize_at_exit(void)
{
    exiting = true;
    if (holder == getpid() && !opal_initialized) {
        PMIx_Finalize(NULL, 0);
    }
}

/* While it is initialized, Open MPI only gives back a second reference. */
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

void opal_common_efa_keep_launcher_connection(void)
{
    local_ranks = (unsigned)opal_process_info.num_local_peers + 1;
    opal_common_efa_redirect(ompi_communicator_t_class.cls_name, "PMIx_Finalize",
                             (void *)finalize_or_hold);
}

#else

void opal_common_efa_keep_launcher_connection(void)
{
}

#endif
