/* SPDX-License-Identifier: BSD-3-Clause */
/* The target's side of one-sided operations. */
#ifndef EFAC_RDM_RMA_TARGET_H
#define EFAC_RDM_RMA_TARGET_H

#include "core/rdm/endpoint.h"

/* Each returns false for a malformed packet. */
bool efac_serve_put(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, efac_body body);
bool efac_serve_get(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, efac_body body);
bool efac_serve_atomic(efac_endpoint *endpoint, efac_peer *peer, uint32_t id, efac_body body);

void efac_writedata_arrived(efac_endpoint *endpoint, const efac_srd_completion *completion);
/* `source` is NULL if the device did not say. */
void efac_report_writedata(efac_endpoint *endpoint, efac_peer *source, size_t length,
                           uint32_t data);

#endif
