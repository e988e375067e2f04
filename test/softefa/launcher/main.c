/* SPDX-License-Identifier: BSD-3-Clause */
/* softefa-run: builds a fabric, runs a command with the device preloaded, and clears up. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../device/host.h"
#include "../device/schedule.h"
#include "options.h"
#include "scratch.h"
#include "sysfs.h"

#define LIBRARY_NAME "libsoftefa.so"

enum {
    EXIT_SIGNAL_BASE = 128
};

static bool library_beside_launcher(const char *relative, char library[PATH_MAX])
{
    char launcher[PATH_MAX];
    char candidate[2 * PATH_MAX];

    if (!realpath("/proc/self/exe", launcher)) {
        return false;
    }
    *strrchr(launcher, '/') = '\0';
    snprintf(candidate, sizeof(candidate), "%s/%s", launcher, relative);
    return realpath(candidate, library) != NULL;
}

/* In a build tree, in an installation that was moved, or where it was installed. */
static bool find_library(char library[PATH_MAX])
{
    if (library_beside_launcher(LIBRARY_NAME, library) ||
        library_beside_launcher("../lib/" SOFTEFA_PACKAGE "/" LIBRARY_NAME, library) ||
        realpath(SOFTEFA_LIBDIR "/" LIBRARY_NAME, library)) {
        if (!strpbrk(library, " :")) {
            return true;
        }
        complain("LD_PRELOAD cannot name %s. Move it to a path without spaces or colons.", library);
        return false;
    }
    complain(LIBRARY_NAME " is neither beside softefa-run nor in " SOFTEFA_LIBDIR
                          ". Run make, or make install.");
    return false;
}

static bool prepend_to_variable(const char *name, const char *value)
{
    const char *old = getenv(name);
    char *joined;

    if (!old || !old[0]) {
        return setenv(name, value, 1) == 0;
    }
    if (asprintf(&joined, "%s:%s", value, old) < 0) {
        return false;
    }
    bool set = setenv(name, joined, 1) == 0;
    free(joined);
    return set;
}

static bool build_fabric(const struct options *options, const char *directory, const char *library)
{
    char sysfs[PATH_MAX];

    errno = fabric_create(directory);
    if (errno) {
        return false;
    }
    fabric->profile = *options->profile;
    fabric->nics_per_host = options->layout.nics;
    for (uint32_t nic = 0; nic < options->layout.nics; nic++) {
        fabric->uplink_of[nic] = layout_uplink_of(&options->layout, nic);
    }
    schedule_set_knobs(options->knobs);

    snprintf(sysfs, sizeof(sysfs), "%s/sys", directory);
    return sysfs_create(sysfs, &options->layout, options->profile->part_id) &&
           setenv("SYSFS_PATH", sysfs, 1) == 0 && setenv(FABRIC_DIR_VARIABLE, directory, 1) == 0 &&
           prepend_to_variable("LD_PRELOAD", library) &&
           /* AddressSanitizer otherwise insists on being the first library. */
           prepend_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
}

static void execute(char **command, const sigset_t *mask)
{
    /* The device's files go with the launcher, so the command must not outlive it. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);

    int error = errno;
    complain("cannot run %s: %s.", command[0], strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static int wait_and_forward(pid_t child, const sigset_t *signals)
{
    int status;
    siginfo_t info;

    while (waitpid(child, &status, WNOHANG) != child) {
        /* What the terminal sends has reached the whole process group already. */
        if (sigwaitinfo(signals, &info) > 0 && info.si_signo != SIGCHLD &&
            info.si_code != SI_KERNEL) {
            kill(child, info.si_signo);
        }
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL_BASE + WTERMSIG(status);
}

static int run(char **command)
{
    static const int awaited[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigset_t original;

    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof(awaited) / sizeof(awaited[0]); i++) {
        sigaddset(&signals, awaited[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &original);

    pid_t child = fork();
    if (child < 0) {
        complain("cannot start a process: %s.", strerror(errno));
        return EXIT_LAUNCHER_FAILED;
    }
    if (child == 0) {
        execute(command, &original);
    }
    return wait_and_forward(child, &signals);
}

static void print_counts(struct softefa_counts counts)
{
#define PRINT_COUNT(name) fprintf(stderr, " " #name "=%" PRIu64, counts.name);
    SOFTEFA_COUNTS(PRINT_COUNT)
#undef PRINT_COUNT
    fputc('\n', stderr);
}

static void print_stats(void)
{
    fprintf(stderr, "softefa: hosts=%u", fabric->host_count);
    print_counts(host_counts(NULL));
}

static void print_nic_stats(void)
{
    for (uint32_t i = 0; i < nic_count(); i++) {
        uint32_t host = i / fabric->nics_per_host;
        const char *name = fabric->hosts[host].name;

        fprintf(stderr, "softefa: host=%u name=%s nic=efa_%u", host, name[0] ? name : "-",
                i % fabric->nics_per_host);
        print_counts(fabric->nics[i].counts);
    }
}

int main(int argc, char **argv)
{
    struct options options = options_parse(argc, argv);
    char library[PATH_MAX];
    int status = EXIT_LAUNCHER_FAILED;

    const char *directory = find_library(library) ? scratch_create() : NULL;
    if (!directory) {
        return status;
    }
    if (build_fabric(&options, directory, library)) {
        status = run(options.command);
        if (options.stats) {
            print_stats();
        }
        if (options.nic_stats) {
            print_nic_stats();
        }
    } else {
        complain("cannot set up the device in %s: %s. It needs a sparse file of %zu MiB, and as "
                 "much address space; check TMPDIR and ulimit.",
                 directory, strerror(errno), sizeof(*fabric) >> 20);
    }
    scratch_remove();
    return status;
}
