/* What the kernel says of the helper thread, for its benchmark and its tests. */
#ifndef PERF_TASK_H
#define PERF_TASK_H

#include <stdbool.h>
#include <stdint.h>

/* Returns the helper's thread id: 0 if there is none, and -1 if there are several. */
int task_find_helper(void);
/* A number in the thread's status file, such as "SigBlk" in base 16. */
uint64_t task_status(int task, const char *name, int base);
/* How often it has given up the processor, and how long it has had it. */
uint64_t task_sleeps(int task);
uint64_t task_run_ns(int task);
/* Is it waiting on a futex with no timeout? */
bool task_sleeps_for_good(int task);

#endif
