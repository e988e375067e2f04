/* SPDX-License-Identifier: BSD-3-Clause */
/* What the kernel knows of this node's other ranks. A stopped or dead rank cannot say so itself. */
#ifndef OPAL_COMMON_EFA_WHY_NEIGHBOURS_H
#define OPAL_COMMON_EFA_WHY_NEIGHBOURS_H

#include "opal/mca/common/efa/why/snapshot.h"

/* Call before the ranks exchange what they publish. */
void why_publish_process(void);
/* Adds the stopped and ended ranks that follow this one on its node, up to the next live one. */
void why_add_neighbours(why_snapshot *snapshot);
/* Gives the host that the launcher names for a rank, or an empty text. */
void why_find_host(uint32_t rank, char host[WHY_NAME_SIZE]);

#endif
