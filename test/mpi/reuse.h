/* Sends from one address again and again, for tests of the registration cache. */
#ifndef TEST_MPI_REUSE_H
#define TEST_MPI_REUSE_H

#include "test/mpi/message.h"

typedef void page_changer(void *address, size_t length);

/* The named counter must move at least once for each round after the first, at both ends. */
void reuse_message(const struct test *test, struct message message, page_changer *change,
                   const char *name);
void reuse_one_address(const struct test *test, page_changer *change, const char *name);

/* Puts the message's mapping at the top of the heap. */
void move_to_the_break(struct message *message);
void destroy_at_the_break(struct message *message);

#endif
