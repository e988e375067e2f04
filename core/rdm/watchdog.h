/* SPDX-License-Identifier: BSD-3-Clause */
/* A peer that is only waited for gives the device no chance to find it gone, so it is probed. */
#ifndef EFAC_RDM_WATCHDOG_H
#define EFAC_RDM_WATCHDOG_H

#include "core/rdm/endpoint.h"

/* Does nothing until the probe interval has passed. */
void efac_watchdog_sweep(efac_endpoint *endpoint);
/* Tells the owner of the peers that the last sweep found waited for. No lock is held. */
void efac_watchdog_announce(efac_endpoint *endpoint);
/* Ends the receives that have waited long for a peer that has failed and been heard out. */
void efac_watchdog_fail_receives(efac_endpoint *endpoint, efac_peer *peer);

#endif
