/* SPDX-License-Identifier: BSD-3-Clause */
/* Address handles. */
#ifndef SOFTEFA_AH_H
#define SOFTEFA_AH_H

#include "command.h"

int ah_create(const struct command *command);
int ah_destroy(const struct command *command);
void ah_release_all(const struct context *context);

/* NULL unless the number names an AH of that PD. */
const struct ah *ah_find(const struct nic *nic, uint32_t pd, uint16_t number);

/* The number of the PD's AH for a remote NIC, or AH_UNKNOWN. */
uint16_t ah_number_for(const struct nic *nic, uint32_t pd, const struct nic *remote);

#endif
