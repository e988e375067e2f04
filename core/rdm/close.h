/* SPDX-License-Identifier: BSD-3-Clause */
/* Closing: first let unfinished sends finish, then drain, then destroy. */
#ifndef EFAC_RDM_CLOSE_H
#define EFAC_RDM_CLOSE_H

#include "core/rdm/endpoint.h"

/* Does a closing endpoint send this packet again, after it completed with this status? */
bool efac_close_reposts(efac_packet_type type, bool resource_management, unsigned status);

#endif
