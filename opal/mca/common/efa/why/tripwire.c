/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/tripwire.h"

#include "opal/mca/common/efa/common_efa_compat.h"

#include <stdatomic.h>

static ompi_request_fns_t original;
static _Atomic uint64_t trips;

static void install(const ompi_request_fns_t *functions)
{
    ompi_request_functions.req_wait = functions->req_wait;
    ompi_request_functions.req_wait_any = functions->req_wait_any;
    ompi_request_functions.req_wait_all = functions->req_wait_all;
    ompi_request_functions.req_wait_some = functions->req_wait_some;
}

static void trip(void)
{
    install(&original);
    trips++;
}

static int trip_and_wait(ompi_request_t **request, ompi_status_public_t *status)
{
    trip();
    return original.req_wait(request, status);
}

static int trip_and_wait_any(size_t count, ompi_request_t **requests, int *index,
                             ompi_status_public_t *status)
{
    trip();
    return original.req_wait_any(count, requests, index, status);
}

static int trip_and_wait_all(size_t count, ompi_request_t **requests,
                             ompi_status_public_t *statuses)
{
    trip();
    return original.req_wait_all(count, requests, statuses);
}

static int trip_and_wait_some(size_t count, ompi_request_t **requests, int *done, int *indices,
                              ompi_status_public_t *statuses)
{
    trip();
    return original.req_wait_some(count, requests, done, indices, statuses);
}

/* The wrappers of an earlier session may still be in the table. */
void why_init_tripwire(void)
{
    if (!original.req_wait) {
        original = ompi_request_functions;
    }
}

void why_set_tripwire(void)
{
    install(&(ompi_request_fns_t){.req_wait = trip_and_wait,
                                  .req_wait_any = trip_and_wait_any,
                                  .req_wait_all = trip_and_wait_all,
                                  .req_wait_some = trip_and_wait_some});
}

uint64_t why_trip_count(void)
{
    return trips;
}

uintptr_t why_wait_function(void)
{
    return (uintptr_t)original.req_wait;
}
