/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The engine does the work of every NIC, and any process may run it for all. Doorbells are plain
 * stores that wake nobody, so it is run from wherever a client polls, with a thread behind.
 */
#ifndef SOFTEFA_ENGINE_H
#define SOFTEFA_ENGINE_H

#include "fabric.h"

/* Makes this process one of those that run the engine. Returns 0 or an errno. */
int engine_join(void);

/* Starts a thread that takes no signals. Returns 0 or an errno. */
int engine_start_thread(void *(*body)(void *), const char *name);

/* Takes one step unless there is nothing to do or somebody else is at it. Never blocks. */
EXPORTED void softefa_engine_poll(void);

/* Waits for the lock, then takes up to that many steps; true if work remains. */
EXPORTED bool softefa_engine_run(uint32_t steps);

#endif
