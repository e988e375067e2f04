/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * ACK, PATH_DOWN, SACK and GIVEN_UP: packets about a link rather than on it. They have no sequence
 * number and no copy is kept; each is made afresh from the present state when it is due.
 */
#ifndef EFAC_RDM_SIGNALS_H
#define EFAC_RDM_SIGNALS_H

#include "core/rdm/paths.h"

bool efac_control_is_due(const efac_multirail *paths);
void efac_control_send_due(efac_endpoint *endpoint, efac_peer *peer);
void efac_control_refused(efac_multirail *paths, efac_packet_type type);
/* Makes the device find out whether each idle path to a peer of the device still works. */
void efac_send_keepalive(efac_endpoint *endpoint, efac_peer *peer);
/* Returns false for a malformed packet. */
bool efac_handle_link_control(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                              efac_body body);

#endif
