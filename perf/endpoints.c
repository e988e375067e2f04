#include "perf/endpoints.h"

#include "perf/counting.h"
#include "test/softefa/softefa.h"

efac_endpoint *endpoint_open_on(const char *host, const efac_config *config)
{
    softefa()->set_host(host);
    efac_endpoint *endpoint;
    efac_error error;
    if (efac_open(config, &endpoint, &error)) {
        counting_fail("cannot open an endpoint: %s", error.text);
    }
    return endpoint;
}

fi_addr_t endpoint_insert(efac_endpoint *into, const efac_address *address)
{
    fi_addr_t inserted;
    efac_error error;
    if (efac_av_insert(into, address, sizeof *address, &inserted, &error)) {
        counting_fail("cannot insert an address: %s", error.text);
    }
    return inserted;
}
