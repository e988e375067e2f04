/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages to the user. They are kept in C, since later Open MPIs read no help files. */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_internal.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define SECONDS_FOR_LAUNCHER 5

/* One write, so that ranks' lines do not mix. Since glibc 2.37, fprintf makes several. */
EFAC_PRINTF(1, 0) static void say(const char *format, va_list arguments)
{
    char text[1024];
    char line[sizeof text + 512];
    vsnprintf(text, sizeof text, format, arguments);
    snprintf(line, sizeof line, "ompi-efa: rank %u on %.255s: %s\n",
             (unsigned)OPAL_PROC_MY_NAME.vpid, opal_process_info.nodename, text);
    fputs(line, stderr);
}

void opal_common_efa_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

/* The alarm ends the process if the abort gets no answer from the launcher. */
void opal_common_efa_stop_job(void)
{
    if (opal_common_efa_has_ulfm()) {
        _exit(EXIT_FAILURE); /* after an abort, mpirun would end with status 0 */
    }
    signal(SIGALRM, SIG_DFL);
    alarm(SECONDS_FOR_LAUNCHER);
    ompi_rte_abort(1, NULL);
}

void opal_common_efa_abort(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    opal_common_efa_stop_job();
}

/* If the job is still running after the wait, the fault was this rank's alone, so it prints. */
void opal_common_efa_abort_node(const char *text)
{
    if (opal_process_info.my_local_rank != 0) {
        sleep(OPAL_COMMON_EFA_FIRST_RANK_SECONDS);
    }
    opal_common_efa_abort("%s", text);
}
