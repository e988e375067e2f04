/* Preloaded into the ranks. These programs wait many thousands of times, and on a busy machine
 * each yield gives away a whole time slice. A rank that sleeps is run again at once. */
#include <sched.h>
#include <time.h>

int sched_yield(void)
{
    const struct timespec moment = {.tv_nsec = 1000};
    (void)nanosleep(&moment, NULL);
    return 0;
}
