/* Preloaded into the launcher by dynamic.tap. On each connect across nodes, the daemons of PRRTE
 * 3.0.8 read and free one element past an array of infos (connect_release), and now and then die
 * of it, whatever the transport. This gives every such array a spare element. */
#include <dlfcn.h>
#include <stddef.h>

struct pmix_info *PMIx_Info_create(size_t count);

struct pmix_info *PMIx_Info_create(size_t count)
{
    __typeof__(PMIx_Info_create) *real = dlsym(RTLD_NEXT, __func__);
    return real(count == 0 ? 0 : count + 1);
}
