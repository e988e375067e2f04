/* SPDX-License-Identifier: BSD-3-Clause */
/* Each runs the tests of one file and returns how many failed. */
#ifndef SOFTEFA_TESTS_SUITES_H
#define SOFTEFA_TESTS_SUITES_H

int run_disorder_tests(void);
int run_fault_tests(void);
int run_knob_tests(void);
int run_misuse_tests(void);
int run_doorbell_tests(void);
int run_kernel_tests(void);
int run_object_tests(void);
int run_pinning_tests(void);
int run_process_tests(void);
int run_rdma_tests(void);
int run_ring_tests(void);
int run_rnr_tests(void);
int run_send_tests(void);
int run_wire_tests(void);

#endif
