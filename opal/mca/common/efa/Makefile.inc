pkglib_LTLIBRARIES += opal/mca/common/efa/libmca_common_efa.la

COMPONENT_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS) $(HWLOC_CFLAGS)
GATE_CPPFLAGS = $(COMPONENT_CPPFLAGS) -DVERBS_LIBDIR='"$(VERBS_LIBDIR)"'
COMPONENT_CFLAGS = $(AM_CFLAGS) -fno-plt -fno-semantic-interposition
COMPONENT_LIBS = opal/mca/common/efa/libmca_common_efa.la core/libefacore.la $(OMPI_INTERNAL_LIBS)

opal_mca_common_efa_libmca_common_efa_la_CPPFLAGS = $(COMPONENT_CPPFLAGS)
opal_mca_common_efa_libmca_common_efa_la_CFLAGS = $(COMPONENT_CFLAGS)
opal_mca_common_efa_libmca_common_efa_la_LIBADD = core/libefacore.la $(OMPI_INTERNAL_LIBS) -ldl -lpthread
opal_mca_common_efa_libmca_common_efa_la_LDFLAGS = -avoid-version -Wl,-z,nodelete
opal_mca_common_efa_libmca_common_efa_la_SOURCES = \
    opal/mca/common/efa/common_efa.c opal/mca/common/efa/common_efa.h \
    opal/mca/common/efa/common_efa_allocator.c \
    opal/mca/common/efa/common_efa_bindings.c \
    opal/mca/common/efa/common_efa_communicators.c \
    opal/mca/common/efa/common_efa_compat.c opal/mca/common/efa/common_efa_compat.h \
    opal/mca/common/efa/common_efa_counters.c \
    opal/mca/common/efa/common_efa_datatypes.c \
    opal/mca/common/efa/common_efa_description.h \
    opal/mca/common/efa/common_efa_elf.c \
    opal/mca/common/efa/common_efa_failure.c \
    opal/mca/common/efa/common_efa_gpu.c opal/mca/common/efa/common_efa_gpu.h \
    opal/mca/common/efa/common_efa_helper.c \
    opal/mca/common/efa/common_efa_hooks.c \
    opal/mca/common/efa/common_efa_internal.h \
    opal/mca/common/efa/common_efa_last_stats.c \
    opal/mca/common/efa/common_efa_list.h \
    opal/mca/common/efa/common_efa_log.c \
    opal/mca/common/efa/common_efa_mappings.c \
    opal/mca/common/efa/common_efa_memory.c opal/mca/common/efa/common_efa_memory.h \
    opal/mca/common/efa/common_efa_parameters.c \
    opal/mca/common/efa/common_efa_patch.c opal/mca/common/efa/common_efa_patch.h \
    opal/mca/common/efa/common_efa_peers.c \
    opal/mca/common/efa/common_efa_remap.c \
    opal/mca/common/efa/common_efa_role.c opal/mca/common/efa/common_efa_role.h \
    opal/mca/common/efa/common_efa_selection.c \
    opal/mca/common/efa/common_efa_staged.c opal/mca/common/efa/common_efa_staged.h \
    opal/mca/common/efa/common_efa_syscall.h \
    opal/mca/common/efa/common_efa_text.c opal/mca/common/efa/common_efa_text.h \
    opal/mca/common/efa/common_efa_threads.h \
    opal/mca/common/efa/common_efa_typed.c opal/mca/common/efa/common_efa_typed.h \
    opal/mca/common/efa/common_efa_userfaultfd.c \
    opal/mca/common/efa/common_efa_verbose.c \
    opal/mca/common/efa/why/builder.c \
    opal/mca/common/efa/why/builder.h \
    opal/mca/common/efa/why/call.c \
    opal/mca/common/efa/why/call.h \
    opal/mca/common/efa/why/dump.c \
    opal/mca/common/efa/why/find_groups.c \
    opal/mca/common/efa/why/find_messages.c \
    opal/mca/common/efa/why/find_ranks.c \
    opal/mca/common/efa/why/findings.c \
    opal/mca/common/efa/why/findings.h \
    opal/mca/common/efa/why/job.c \
    opal/mca/common/efa/why/job.h \
    opal/mca/common/efa/why/local.c \
    opal/mca/common/efa/why/local.h \
    opal/mca/common/efa/why/mail.c \
    opal/mca/common/efa/why/mail.h \
    opal/mca/common/efa/why/neighbours.c \
    opal/mca/common/efa/why/neighbours.h \
    opal/mca/common/efa/why/observer.c \
    opal/mca/common/efa/why/observer.h \
    opal/mca/common/efa/why/report.h \
    opal/mca/common/efa/why/report_json.c \
    opal/mca/common/efa/why/report_text.c \
    opal/mca/common/efa/why/snapshot.c \
    opal/mca/common/efa/why/snapshot.h \
    opal/mca/common/efa/why/sources.h \
    opal/mca/common/efa/why/summary.c \
    opal/mca/common/efa/why/summary.h \
    opal/mca/common/efa/why/survey.c \
    opal/mca/common/efa/why/survey.h \
    opal/mca/common/efa/why/totals.c \
    opal/mca/common/efa/why/tripwire.c \
    opal/mca/common/efa/why/tripwire.h \
    opal/mca/common/efa/why/waiting.c \
    opal/mca/common/efa/why/why.c \
    opal/mca/common/efa/why/why.h \
    opal/mca/common/efa/why/words.c \
    opal/mca/common/efa/why/words.h \
    opal/mca/common/efa/workarounds/coll_han.c \
    opal/mca/common/efa/workarounds/convertor.c \
    opal/mca/common/efa/workarounds/descriptions.c \
    opal/mca/common/efa/workarounds/gpu_buffers.c \
    opal/mca/common/efa/workarounds/gpu_files.c \
    opal/mca/common/efa/workarounds/patcher.c \
    opal/mca/common/efa/workarounds/pmix_socket.c \
    opal/mca/common/efa/workarounds/pmix_waits.c \
    opal/mca/common/efa/workarounds/positions.c \
    opal/mca/common/efa/workarounds/reductions.c \
    opal/mca/common/efa/workarounds/workarounds.h
