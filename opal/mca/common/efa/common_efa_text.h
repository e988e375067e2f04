/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints text that a user chose, and that may hold any bytes. Uses no locale and no Open MPI. */
#ifndef OPAL_COMMON_EFA_TEXT_H
#define OPAL_COMMON_EFA_TEXT_H

#include <stdio.h>

/* As a JSON string. What is not UTF-8 becomes U+FFFD. */
void opal_common_efa_put_json(FILE *out, const char *text);
/* For a terminal. Each byte that could control it, or is not UTF-8, becomes \xNN. */
void opal_common_efa_put_text(FILE *out, const char *text);

#endif
