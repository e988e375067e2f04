/* SPDX-License-Identifier: BSD-3-Clause */
/* Under mtl_efa_stats, prints the counters of a rank that ends without MPI_Finalize. */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

/* A launcher may kill all its ranks as soon as one has ended, so each gives the others time. */
#define LINGER_NS 200000000

/* Launchers and batch systems end a job with the first five; a program's faults raise the rest. */
static const int signals[] = {SIGTERM, SIGINT,  SIGHUP, SIGXCPU, SIGQUIT,
                              SIGABRT, SIGSEGV, SIGBUS, SIGFPE,  SIGILL};
#define FIRST_FAULT 5

static struct sigaction previous[EFAC_COUNT_OF(signals)];
static const efac_counters *_Atomic unprinted;
static pid_t owner; /* a forked child has the handlers too */

bool opal_common_efa_print_last_stats(void)
{
    const efac_counters *counters = getpid() == owner ? atomic_exchange(&unprinted, NULL) : NULL;
    if (counters) {
        opal_common_efa_print_stats(counters);
    }
    return counters;
}

__attribute__((destructor)) static void print_at_exit(void)
{
    opal_common_efa_print_last_stats();
}

static void handle_signal(int number, siginfo_t *info, void *context);

static bool is_handled_by_us(int number)
{
    struct sigaction now;
    return sigaction(number, NULL, &now) == 0 && now.sa_sigaction == handle_signal;
}

/* A later handler of the program's may call this one, and must not end the process by that. */
static void handle_signal(int number, siginfo_t *info, void *context)
{
    size_t index = 0;
    while (signals[index] != number) {
        index++;
    }
    const struct sigaction *before = &previous[index];
    bool is_ours = is_handled_by_us(number);
    if (is_ours && opal_common_efa_print_last_stats() && index < FIRST_FAULT) {
        nanosleep(&(struct timespec){.tv_nsec = LINGER_NS}, NULL);
    }
    if (is_ours) {
        signal(number, SIG_DFL);
    }
    if (before->sa_handler != SIG_DFL) {
        before->sa_sigaction(number, info, context);
    } else if (is_ours) {
        raise(number);
    }
}

/* Open MPI's handler prints a backtrace and ends the process. Any other may let it go on. */
static bool ends_process(const struct sigaction *action)
{
    Dl_info handler;
    Dl_info open_pal;
    return action->sa_handler == SIG_DFL ||
           (action->sa_flags & SA_SIGINFO && dladdr((void *)action->sa_sigaction, &handler) &&
            dladdr(opal_convertor_t_class.cls_name, &open_pal) &&
            handler.dli_fbase == open_pal.dli_fbase);
}

/* MPI_Abort and fatal errors end in _exit, just after telling the launcher. */
#if OMPI_MAJOR_VERSION == 4

static opal_pmix_base_module_abort_fn_t tell_launcher;

static int print_and_abort(int status, const char *text, opal_list_t *procs)
{
    opal_common_efa_print_last_stats();
    return tell_launcher(status, text, procs);
}

static void wrap_abort(void)
{
    if (opal_pmix.abort && opal_pmix.abort != print_and_abort) {
        tell_launcher = opal_pmix.abort;
        opal_pmix.abort = print_and_abort;
    }
}

#else

static pmix_status_t print_and_abort(int status, const char *text, pmix_proc_t *procs, size_t count)
{
    opal_common_efa_print_last_stats();
    return PMIx_Abort(status, text, procs, count);
}

static void wrap_abort(void)
{
    opal_common_efa_redirect(ompi_communicator_t_class.cls_name, "PMIx_Abort",
                             (void *)print_and_abort);
}

#endif

void opal_common_efa_guard_stats(void)
{
    owner = getpid();
    unprinted = efac_get_counters(opal_common_efa_endpoint);
    wrap_abort();
    struct sigaction action = {.sa_sigaction = handle_signal, .sa_flags = SA_SIGINFO};
    for (size_t i = 0; i < EFAC_COUNT_OF(signals); i++) {
        sigaddset(&action.sa_mask, signals[i]);
    }
    for (size_t i = 0; i < EFAC_COUNT_OF(signals); i++) {
        if (sigaction(signals[i], NULL, &previous[i]) == 0 && ends_process(&previous[i])) {
            sigaction(signals[i], &action, NULL);
        }
    }
}

void opal_common_efa_freeze_stats(void)
{
    static efac_counters frozen;
    if (unprinted) {
        frozen = *efac_get_counters(opal_common_efa_endpoint);
        unprinted = &frozen;
    }
}

void opal_common_efa_unguard_stats(void)
{
    for (size_t i = 0; i < EFAC_COUNT_OF(signals); i++) {
        if (is_handled_by_us(signals[i])) {
            sigaction(signals[i], &previous[i], NULL);
        }
    }
    unprinted = NULL;
}
