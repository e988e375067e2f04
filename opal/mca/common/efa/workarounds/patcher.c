/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Has Open MPI install its memory hooks now, through our patcher. It installs them only once, so it
 * cannot later put them over ours. Most are replaced by ours at once, but shmdt's stays in use.
 */
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/common_efa_patch.h"

#include "opal/mca/memory/base/base.h"
#include "opal/mca/patcher/base/base.h"

#include <dlfcn.h>

/* Open MPI 5's patcher takes a preloaded replacement of a function, and 4.1's takes libc's. */
static void *symbol_scope;

static int patch_symbol(const char *name, uintptr_t replacement, uintptr_t *original)
{
    void *function = dlsym(symbol_scope, name);
    *original = 0;
    return function && opal_common_efa_patch(function, (void *)replacement) ? OPAL_SUCCESS
                                                                            : OPAL_ERROR;
}

bool opal_common_efa_install_ompi_hooks(void *libc)
{
    if (mca_base_framework_open(&opal_patcher_base_framework, 0) != OPAL_SUCCESS ||
        (!opal_patcher->patch_symbol && opal_patcher_base_select() != OPAL_SUCCESS)) {
        return false;
    }
    symbol_scope = OMPI_MAJOR_VERSION > 4 ? RTLD_DEFAULT : libc;
    mca_patcher_base_patch_symbol_fn_t usual = opal_patcher->patch_symbol;
    opal_patcher->patch_symbol = patch_symbol;
    int result = mca_base_framework_open(&opal_memory_base_framework, 0);
    opal_patcher->patch_symbol = usual;
    return result == OPAL_SUCCESS &&
           !opal_list_is_empty(&opal_memory_base_framework.framework_components);
}
