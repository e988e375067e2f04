/* SPDX-License-Identifier: BSD-3-Clause */
/* Works out whether a CQ is full, which hardware is never told. */
#ifndef SOFTEFA_OVERFLOW_H
#define SOFTEFA_OVERFLOW_H

#include "fabric.h"

/* Whether one more entry would overwrite an unread one. */
bool overflow_is_next(struct cq *cq);

#endif
