/* SPDX-License-Identifier: BSD-3-Clause */
/* Which of a host's NICs this rank takes. */
#ifndef EFAC_SRD_CHOICE_H
#define EFAC_SRD_CHOICE_H

#include "core/srd/nics.h"

typedef struct efac_srd_choice {
    unsigned local_rank; /* below local_ranks */
    unsigned local_ranks;
    unsigned rails;
    void (*local_bindings)(char **cpus, unsigned local_ranks); /* see efac_callbacks */
} efac_srd_choice;

/*
 * Leaves the index of each rail's NIC in `chosen`, and the reason in `why`. Returns -FI_EINVAL,
 * with the error in `why`, when there are fewer NICs than rails.
 */
int efac_srd_choose(const efac_srd_nics *nics, const efac_srd_choice *choice, uint8_t *chosen,
                    efac_error *why);

#endif
