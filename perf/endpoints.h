/* Endpoints of the core on the software device, for the benchmarks that run without MPI. */
#ifndef PERF_ENDPOINTS_H
#define PERF_ENDPOINTS_H

#include "core/efacore.h"

/* Both end the program if they fail. */
efac_endpoint *endpoint_open_on(const char *host, const efac_config *config);
fi_addr_t endpoint_insert(efac_endpoint *into, const efac_address *address);

#endif
