/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A real registration holds on to its pages, whatever is later mapped at their address. Payloads
 * here move by address, so the device instead learns which pages a registration has lost, and
 * aborts the owner when a request names one. The first three need the fabric's lock.
 */
#ifndef SOFTEFA_PINNING_H
#define SOFTEFA_PINNING_H

#include <linux/userfaultfd.h>

#include "dma.h"

/* Starts to watch a registration that this process has just made. */
void pinning_watch(const struct mr *mr, struct softefa_counts *counts);

/* Only for a registration of this process. */
void pinning_forget(const struct mr *mr);

/* False, with the owner aborted, if the region touches a page that the registration has lost. */
bool pinning_check(const struct mr *mr, struct region region);

/* Takes over a client's new userfaultfd, if it is meant for the same events. */
void pinning_share(int fd, const struct uffdio_api *wanted);

/* The device's own userfaultfd, if it has taken over `fd`; otherwise -1. */
int pinning_stand_in(int fd);

/* Waits until the client has read every event, as the kernel makes their causes wait. */
void pinning_await_client(void);

#endif
