/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The ranks of disconnected jobs. One may connect again and go on with its session, so it is kept
 * while it lives, and checked on until it has ended.
 */
#ifndef EFAC_RDM_DEPARTURES_H
#define EFAC_RDM_DEPARTURES_H

#include "core/rdm/endpoint.h"

/* Frees those that have ended, if it is time to look. */
void efac_departures_review(efac_endpoint *endpoint);

#endif
