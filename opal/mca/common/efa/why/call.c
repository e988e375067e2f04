/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/call.h"

#include "opal/mca/common/efa/why/tripwire.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <unwind.h>

/* DWARF's numbers for the registers that a function keeps across a call. */
#ifdef __x86_64__
static const int kept_registers[] = {3, 6, 12, 13, 14, 15};
#else
static const int kept_registers[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28};
#endif

/* Returns the name of the MPI call that a function of libmpi's implements, or NULL. */
static const char *call_of(const char *symbol)
{
    if (!symbol) {
        return NULL;
    }
    if (strcmp(symbol, "ompi_mpi_finalize") == 0) {
        return "MPI_Finalize"; /* which jumps here, and so has no frame */
    }
    symbol += symbol[0] == 'P';
    return strncmp(symbol, "MPI_", 4) == 0 || strncmp(symbol, "MPIX_", 5) == 0 ? symbol : NULL;
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void note_inner_frame(why_call *call, struct _Unwind_Context *frame, const char *symbol)
{
    call->detaches_buffer |= symbol && strcmp(symbol, "mca_pml_base_bsend_detach") == 0;
    if (_Unwind_GetRegionStart(frame) == why_wait_function()) {
        call->waits_for_one = true;
        for (size_t i = 0; i < EFAC_COUNT_OF(kept_registers); i++) {
            call->registers[i] = _Unwind_GetGR(frame, kept_registers[i]);
        }
    }
}

/* The first MPI function is the call. Its caller is the first that is no binding or wrapper. */
static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *argument)
{
    why_call *call = argument;
    uintptr_t address = _Unwind_GetIP(frame) - 1;
    Dl_info found;
    struct link_map *object;
    if (!dladdr1((void *)address, &found, (void **)&object, RTLD_DL_LINKMAP)) {
        return _URC_NO_REASON;
    }
    const char *name = call_of(found.dli_sname);
    const char *file = base_name(found.dli_fname);
    if (!call->name[0]) {
        note_inner_frame(call, frame, found.dli_sname);
        snprintf(call->name, sizeof call->name, "%s", name ? name : "");
        return _URC_NO_REASON;
    }
    call->stack_end = call->stack_end ? call->stack_end : _Unwind_GetCFA(frame);
    if (name || strncmp(file, "libmpi.", 7) == 0 || strncmp(file, "libmpi_", 7) == 0) {
        return _URC_NO_REASON;
    }
    snprintf(call->caller, sizeof call->caller, "%.100s+%#lx", file,
             (unsigned long)(address - object->l_addr));
    return _URC_END_OF_STACK;
}

void why_find_call(why_call *call)
{
    *call = (why_call){.stack_start = (uintptr_t)__builtin_frame_address(0)};
    _Unwind_Backtrace(visit_frame, call);
}
