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
    {"p5en", "RDMA read and write, unsolicited write receive", 0xefa2, CAPS_UNSOLICITED},
    {"hpc7a", "RDMA read and write", 0xefa1, CAPS_WRITE},
    {"hpc7g", "RDMA read, no write", 0xefa2, CAPS_READ},
    {"c5n", "no RDMA", 0xefa0, CAPS_SEND},
    {"", "", 0, 0},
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
