/* Preloaded, makes a rank's request to abort its job go unanswered; selection.tap uses it. */
#include <unistd.h>

_Noreturn void ompi_rte_abort(int status, char *format, ...);

void ompi_rte_abort(int status, char *format, ...)
{
    (void)status, (void)format;
    for (;;) {
        pause();
    }
}
