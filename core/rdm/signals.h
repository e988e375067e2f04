/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * ACK, FENCE, TOKEN and GIVEN_UP: packets about a link rather than on it. They have no sequence
 * number and no copy is kept; each is made afresh from the present state when it is due.
 */
#ifndef EFAC_RDM_SIGNALS_H
#define EFAC_RDM_SIGNALS_H

#include "core/rdm/paths.h"

bool efac_signals_are_due(const efac_paths *paths);
void efac_signals_send_due(efac_endpoint *endpoint, efac_peer *peer);
void efac_signal_refused(efac_paths *paths, efac_packet_type type);
/* Makes the device find out whether each idle path to a peer of the device still works. */
void efac_probe_peer(efac_endpoint *endpoint, efac_peer *peer);
/* Returns false for a malformed packet. */
bool efac_handle_signal(efac_endpoint *endpoint, efac_peer *peer, const efac_header *header,
                        efac_body body);

#endif
