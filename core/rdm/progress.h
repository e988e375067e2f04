/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef EFAC_RDM_PROGRESS_H
#define EFAC_RDM_PROGRESS_H

#include "core/rdm/endpoint.h"

#define EFAC_POLL_BATCH 64

/* Acts on what has arrived or completed; sends only the replies to that. Frees no peer. */
int efac_poll_links(efac_endpoint *endpoint);
/* From now on every progress call polls the device, in the way that its rails need. */
void efac_start_polling_device(efac_endpoint *endpoint);
/* efac_progress, for a caller that holds the lock and will deal with the completions. */
int efac_progress_locked(efac_endpoint *endpoint);

#endif
