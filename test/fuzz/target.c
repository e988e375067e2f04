/* SPDX-License-Identifier: BSD-3-Clause */
/* The libFuzzer target: plays an input as the script that script.h describes. */
#include "test/fuzz/world.h"

#define CALLS_PER_PERIOD 70

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void play(const fuzz_step *step, efac_body *rest)
{
    unsigned action = step->action % FUZZ_ACTIONS;
    size_t given = efac_min(step->given, rest->size);
    switch (action) {
    case FUZZ_PACKET:
        forge_packet(step, rest->bytes, given);
        *rest = (efac_body){rest->bytes + given, rest->size - given};
        break;
    case FUZZ_SEND:
    case FUZZ_RECEIVE:
        world_post(step, action == FUZZ_SEND);
        break;
    case FUZZ_RMA:
        world_start_rma(step);
        break;
    case FUZZ_FAULT:
        world_arm_fault(step);
        break;
    case FUZZ_EXCHANGE:
        world_exchange();
        break;
    default:
        world_progress(step->side, action == FUZZ_PERIODIC_WORK ? CALLS_PER_PERIOD : 1);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    efac_body rest = {data, size};
    fuzz_setting setting;
    if (!efac_body_take(&rest, &setting, sizeof setting)) {
        return 0;
    }
    world_open(setting);
    fuzz_step step;
    for (int count = 0; count < FUZZ_STEPS_MAX && efac_body_take(&rest, &step, sizeof step);
         count++) {
        play(&step, &rest);
    }
    world_exchange();
    world_close();
    return 0;
}
