/* SPDX-License-Identifier: BSD-3-Clause */
/* The commands by which a NIC describes itself. */
#ifndef SOFTEFA_QUERY_H
#define SOFTEFA_QUERY_H

#include "command.h"

int query_context(const struct command *command);
int query_device(const struct command *command);
int query_port(const struct command *command);

#endif
