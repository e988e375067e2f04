/* SPDX-License-Identifier: BSD-3-Clause */
#include "core/util/shared_memory.h"

#include <errno.h>
#include <sys/shm.h>
#include <sys/stat.h>

/* shmget charges the whole size at once, so touching a page later cannot raise SIGBUS. */
void *efac_shared_create(size_t size, int32_t *id)
{
    *id = shmget(IPC_PRIVATE, size, IPC_CREAT | S_IRUSR | S_IWUSR);
    if (*id < 0) {
        return NULL;
    }
    void *memory = efac_shared_attach(*id);
    int attach_errno = errno;
    shmctl(*id, IPC_RMID, NULL);
    errno = attach_errno;
    return memory;
}

void *efac_shared_attach(int32_t id)
{
    void *memory = shmat(id, NULL, 0);
    return memory == (void *)-1 ? NULL : memory;
}

void efac_shared_detach(void *memory)
{
    shmdt(memory);
}
