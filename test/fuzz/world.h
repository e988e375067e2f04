/* SPDX-License-Identifier: BSD-3-Clause */
/* The two endpoints of one input, and their sends and receives. */
#ifndef FUZZ_WORLD_H
#define FUZZ_WORLD_H

#include "core/rdm/base/endpoint.h"
#include "test/fuzz/script.h"

#define FUZZ_STEPS_MAX 48

#define FUZZ_REQUIRE(condition) \
    ((condition) ? (void)0 : efac_fatal("%s:%d: %s", __FILE__, __LINE__, #condition))

void world_open(fuzz_setting setting);
void world_close(void);
efac_endpoint *world_endpoint(unsigned side);
efac_endpoint *world_other(unsigned side);

void world_post(const fuzz_step *step, bool is_send);
void world_start_rma(const fuzz_step *step);
void world_arm_fault(const fuzz_step *step);
void world_progress(unsigned side, unsigned calls);
void world_exchange(void);

/* The address of some unfinished operation's buffer, or 0. */
uint64_t world_buffer_address(unsigned choice);
uint64_t world_region_address(unsigned side);
/* Is the range inside an unfinished operation's buffer, a region, or the start of an inbox? */
bool world_owns(const void *start, size_t size);
bool world_has_segment(int id);

/* Builds a step's packet from its first bytes, and lets it arrive. */
void forge_packet(const fuzz_step *step, const uint8_t *given, size_t given_size);

#endif
