/* SPDX-License-Identifier: BSD-3-Clause */
#include "profile.h"

#include <string.h>

#include "abi.h"

enum {
    CAPS_SEND = ABI_CAP_RNR_RETRY | ABI_CAP_SGID,
    CAPS_READ = CAPS_SEND | ABI_CAP_READ,
    CAPS_WRITE = CAPS_READ | ABI_CAP_WRITE,
    CAPS_UNSOLICITED = CAPS_WRITE | ABI_CAP_UNSOLICITED_WRITE,
};

const struct profile profiles[] = {
    {"p5en", "RDMA read and write, unsolicited write receive", 0xefa2, CAPS_UNSOLICITED, 1, false,
     4},
    {"hpc7a", "RDMA read and write", 0xefa1, CAPS_WRITE, 1, false, 1},
    {"hpc7g", "RDMA read, no write", 0xefa2, CAPS_READ, 1, false, 1},
    {"hpc6a", "RDMA read and write", 0xefa1, CAPS_WRITE, 1, false, 1},
    {"p4d", "RDMA read, no write, two rings in each CQ", 0xefa0, CAPS_READ, NIC_MAX_SUB_CQS, false,
     1},
    {"c5n", "no RDMA, two rings in each CQ", 0xefa0, CAPS_SEND, NIC_MAX_SUB_CQS, false, 1},
    /* No source says which instances have wide requests; this takes the newest part number. */
    {"wide", "p5en with 128-byte work requests; a guess, not an instance", 0xefa4, CAPS_UNSOLICITED,
     1, true, 4},
    {"", "", 0, 0, 0, false, 0},
};

const struct profile *profile_find(const char *name)
{
    for (const struct profile *profile = profiles; profile->name[0]; profile++) {
        if (strcmp(profile->name, name) == 0) {
            return profile;
        }
    }
    return NULL;
}
