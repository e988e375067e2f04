/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/common_efa_role.h"

#include "opal/mca/common/efa/common_efa_list.h"

#include <stdio.h>

static opal_common_efa_role refuse(efac_error *refusal, const char *framework,
                                   opal_common_efa_choice choice, const char *consequence)
{
    snprintf(refusal->text, sizeof refusal->text, "%s is \"%.64s\" (from %.200s), %s", framework,
             choice.list, choice.origin ? choice.origin : "--mca or an OMPI_MCA_ variable",
             consequence);
    return OPAL_COMMON_EFA_REFUSED;
}

opal_common_efa_role opal_common_efa_role_for(const opal_common_efa_choices *choices,
                                              efac_error *refusal)
{
    bool as_mtl = opal_common_efa_list_names(choices->mtl.list, "efa");
    bool as_btl = opal_common_efa_list_names(choices->btl.list, "efa");
    if (!as_mtl && !as_btl) {
        return OPAL_COMMON_EFA_NOT_NAMED;
    }
    bool allows_cm = opal_common_efa_list_allows(choices->pml.list, "cm");
    bool allows_ob1 = opal_common_efa_list_allows(choices->pml.list, "ob1");
    if (!opal_common_efa_list_includes(choices->btl.list) &&
        !opal_common_efa_list_allows(choices->btl.list, "efa")) {
        return refuse(refusal, "btl", choices->btl,
                      "but the efa MTL needs the efa BTL for MPI windows. Fix: take efa out of "
                      "that list. To turn RDMA off, use mtl_efa_disable.");
    }
    /* No MTL supports ULFM, so there the BTL stands in for ours. */
    if (choices->ulfm && (allows_cm || allows_ob1)) {
        return OPAL_COMMON_EFA_AS_BTL;
    }
    if (as_mtl && allows_cm) {
        return OPAL_COMMON_EFA_AS_MTL;
    }
    if (as_btl && allows_ob1) {
        return OPAL_COMMON_EFA_AS_BTL;
    }
    return as_mtl ? refuse(refusal, "pml", choices->pml,
                           "but only pml/cm uses the efa MTL. Fix: pass --mca pml cm; or, to stay "
                           "on ob1, --mca pml ob1 --mca btl efa,self.")
                  : refuse(refusal, "pml", choices->pml,
                           "but only pml/ob1 sends through the efa BTL. Fix: pass --mca pml ob1; "
                           "or --mca pml cm --mca mtl efa.");
}
