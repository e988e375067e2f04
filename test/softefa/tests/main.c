/* SPDX-License-Identifier: BSD-3-Clause */
/* The device's own tests. The device is linked in, but softefa-run must provide the fabric. */
#include <stdlib.h>

#include "suites.h"

int main(void)
{
    int failures = run_object_tests();

    failures += run_send_tests();
    failures += run_rdma_tests();
    failures += run_ring_tests();
    failures += run_rnr_tests();
    failures += run_fault_tests();
    failures += run_knob_tests();
    failures += run_wire_tests();
    failures += run_misuse_tests();
    failures += run_disorder_tests();
    failures += run_pinning_tests();
    failures += run_kernel_tests();
    failures += run_doorbell_tests();
    failures += run_process_tests();
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
