/* What the kernel allows a rank: locked memory, cross-memory attach and shared memory. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "core/shm/cma.h"
#include "core/shm/segment.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/findings.h"

/* More than the 64 MiB of a container that nobody has sized. */
#define DEV_SHM_WANTED (128 * EFAC_MIB)

static void check_locked_memory(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur == RLIM_INFINITY) {
        fact_number("limit_bytes", -1);
        finding("locked-memory", VERDICT_OK, "unlimited.");
        return;
    }
    fact_number("limit_bytes", (int64_t)limit.rlim_cur);
    finding("locked-memory", VERDICT_WARNING,
            "limited to %" PRIu64 " KiB; a buffer that cannot be registered is copied through "
            "packets. Fix: %s",
            (uint64_t)(limit.rlim_cur / EFAC_KIB),
            limit.rlim_max == RLIM_INFINITY
                ? "run ulimit -l unlimited."
                : "set memlock to unlimited in /etc/security/limits.conf (for slurmd, "
                  "LimitMEMLOCK=infinity; for docker run, --ulimit memlock=-1).");
}

/* A child may not touch its parent under Yama, any more than one rank may touch another. Returns
 * 0 or an errno. */
static int copy_with_a_child(void)
{
    static volatile uint64_t word;
    pid_t parent = getpid();
    efac_cma_allow_peers();
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0) {
        struct iovec span = {(void *)&word, sizeof(word)};
        bool fetched = process_vm_readv(parent, &span, 1, &span, 1, 0) > 0;
        word++;
        _exit(fetched && process_vm_writev(parent, &span, 1, &span, 1, 0) > 0 ? 0 : errno);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        return errno;
    }
    if (!WIFEXITED(status)) {
        return EPERM;
    }
    return word == 1 ? 0 : WEXITSTATUS(status);
}

static void check_cma(void)
{
    int refusal = copy_with_a_child();
    if (refusal == 0) {
        finding("cma", VERDICT_OK, "cross-memory attach works.");
        return;
    }
    finding("cma", VERDICT_WARNING,
            "cross-memory attach is refused (%s), so large messages within a node are slower. "
            "Fix: set the sysctl kernel.yama.ptrace_scope to 0 or 1; in a container, allow "
            "process_vm_readv and process_vm_writev (docker run --cap-add SYS_PTRACE).",
            strerror(refusal));
}

static void check_dev_shm(void)
{
    struct statvfs space;
    if (access("/dev/shm", W_OK) != 0 || statvfs("/dev/shm", &space) != 0) {
        finding("dev-shm", VERDICT_WARNING,
                "cannot write to /dev/shm (%s), where Open MPI keeps the windows of a node. Fix: "
                "mount a tmpfs there, with mode 1777.",
                strerror(errno));
        return;
    }
    uint64_t free_bytes = (uint64_t)space.f_bavail * space.f_frsize;
    bool unlimited = space.f_blocks == 0;
    fact_number("free_bytes", unlimited ? -1 : (int64_t)free_bytes);
    if (unlimited) {
        finding("dev-shm", VERDICT_OK, "/dev/shm has no limit.");
    } else if (free_bytes >= DEV_SHM_WANTED) {
        finding("dev-shm", VERDICT_OK, "/dev/shm has %" PRIu64 " MiB free.", free_bytes / EFAC_MIB);
    } else {
        finding("dev-shm", VERDICT_WARNING,
                "/dev/shm has only %" PRIu64 " MiB free. Messages need none, but Open MPI keeps "
                "the windows of a node there. Fix: remove stale files, or enlarge it (mount -o "
                "remount,size=1g /dev/shm; docker run --shm-size 1g).",
                free_bytes / EFAC_MIB);
    }
}

struct held_segment {
    efac_shm_segment *segment;
    int32_t id;
};

/* Makes the very segments that the ranks would, and holds them all at once. */
static void check_system_v(void)
{
    unsigned ranks = ranks_of_a_full_host();
    struct held_segment *held = efac_alloc_zeroed(ranks * sizeof(*held));
    efac_error error;
    unsigned made = 0;
    bool rings = true;
    while (made < ranks && efac_shm_segment_create(made, ranks, SIZE_MAX, true, &held[made].segment,
                                                   &held[made].id, &error) == 0) {
        rings &= held[made++].segment->ring_count > 0;
    }
    fact_number("ranks", ranks);
    if (made < ranks) {
        finding("system-v", VERDICT_FAILURE, "for %u ranks, %s", ranks, error.text);
    } else if (!rings) {
        finding("system-v", VERDICT_WARNING,
                "the limits leave %u ranks no private rings, so messages within a node are slower. "
                "Fix: raise kernel.shmmax and kernel.shmall with sysctl (see ipcs -l).",
                ranks);
    } else {
        finding("system-v", VERDICT_OK, "there is shared memory for %u ranks.", ranks);
    }
    while (made-- > 0) {
        efac_shm_segment_destroy(held[made].segment, held[made].id);
    }
    free(held);
}

void check_host(void)
{
    check_locked_memory();
    check_cma();
    check_dev_shm();
    check_system_v();
}
