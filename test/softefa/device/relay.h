/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A mapping reports to only one userfaultfd, and the check of pinning needs that. So a client's is
 * replaced by a socket, which gets a copy of each event. All of these need pin_lock.
 */
#ifndef SOFTEFA_RELAY_H
#define SOFTEFA_RELAY_H

#include <linux/userfaultfd.h>
#include <stdbool.h>

/* Puts the socket in the place of `fd`. Returns false if it cannot, or if another is in use. */
bool relay_open(int fd);
bool relay_is(int fd);
void relay_send(const struct uffd_msg *event);
bool relay_has_unread_events(void);
void relay_close(void);

#endif
