/* SPDX-License-Identifier: BSD-3-Clause */
/* What a job's selection variables ask of us. Free of Open MPI, since the doctor uses it too. */
#ifndef OPAL_COMMON_EFA_ROLE_H
#define OPAL_COMMON_EFA_ROLE_H

#include "core/util/error.h"

typedef enum opal_common_efa_role {
    OPAL_COMMON_EFA_NOT_NAMED,
    OPAL_COMMON_EFA_AS_MTL, /* under pml/cm, with the BTL for windows */
    OPAL_COMMON_EFA_AS_BTL, /* under pml/ob1 */
    OPAL_COMMON_EFA_REFUSED,
} opal_common_efa_role;

typedef struct opal_common_efa_choice {
    const char *list;   /* NULL if it is not set */
    const char *origin; /* a file's name, or NULL for a flag or a variable */
} opal_common_efa_choice;

typedef struct opal_common_efa_choices {
    opal_common_efa_choice pml;
    opal_common_efa_choice mtl;
    opal_common_efa_choice btl;
    bool ulfm;
} opal_common_efa_choices;

/* With OPAL_COMMON_EFA_REFUSED, efa is named but cannot carry the job, and `refusal` says why. */
opal_common_efa_role opal_common_efa_role_for(const opal_common_efa_choices *choices,
                                              efac_error *refusal);

#endif
