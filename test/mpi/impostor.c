/* Preloaded, makes Open MPI pass for another version or another build; wrong_ompi.tap uses it. */
#include "ompi_config.h"

#include "opal/class/opal_object.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int PMPI_Get_library_version(char *version, int *length)
{
    const char *claimed = getenv("IMPOSTOR_VERSION");
    if (!claimed) {
        __typeof__(PMPI_Get_library_version) *real = dlsym(RTLD_NEXT, __func__);
        return real(version, length);
    }
    *length =
        snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING, "Open MPI v%s, package: x", claimed);
    return MPI_SUCCESS;
}

/* Open MPI only allocates by this size, so it still works. */
__attribute__((constructor)) static void grow_a_class(void)
{
    const char *name = getenv("IMPOSTOR_CLASS");
    opal_class_t *class = name ? dlsym(RTLD_DEFAULT, name) : NULL;
    if (class) {
        class->cls_sizeof += sizeof(void *);
    }
}
