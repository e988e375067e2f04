/* SPDX-License-Identifier: BSD-3-Clause */
/* The run's temporary directory, which goes however the launcher ends. */
#ifndef SOFTEFA_SCRATCH_H
#define SOFTEFA_SCRATCH_H

/* Returns its absolute path, or NULL after saying why there is none. */
const char *scratch_create(void);

void scratch_remove(void);

#endif
