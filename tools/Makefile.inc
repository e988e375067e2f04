bin_PROGRAMS += tools/ompi-efa
tools_ompi_efa_SOURCES = tools/commands.h tools/emulation.h tools/env.c tools/main.c \
	tools/ompi_info.c tools/ompi_info.h tools/process.c tools/process.h tools/stats.h \
	tools/text.c tools/text.h \
	tools/doctor/checks.h tools/doctor/doctor.c tools/doctor/findings.c tools/doctor/findings.h \
	tools/doctor/host.c tools/doctor/loopback.c tools/doctor/nics.c tools/doctor/open_mpi.c \
	tools/doctor/variables.c perf/pattern.c
tools_ompi_efa_CPPFLAGS = $(CORE_CPPFLAGS) -DMCA_DIR='"$(mcadir)"' -DOMPI_INFO='"$(OMPI_INFO)"' \
	-DOMPI_COMPONENT_DIR='"$(OMPI_COMPONENT_DIR)"' -DBUILT_FOR_OMPI='"$(OMPI_VERSION)"' \
	-DVERBS_LIBDIR='"$(VERBS_LIBDIR)"' -DMPIRUN='"$(MPIRUN)"' -DBIN_DIR='"$(bindir)"' \
	-DLIBEXEC_DIR='"$(pkglibexecdir)"'
tools_ompi_efa_LDADD = core/libefacore_objects.la

# What the command runs as jobs.
pkglibexec_PROGRAMS = perf/latency

# The paths above are compiled in, so a new prefix must rebuild the command.
$(tools_ompi_efa_OBJECTS): Makefile

TESTS += test/tools/compile-commands.tap test/tools/ompi-efa.tap
EXTRA_DIST += test/tools/compile-commands.tap test/tools/ompi-efa.tap \
	scripts/check scripts/common.sh \
	scripts/compile-commands scripts/lint scripts/quickstart docs/testing.md
TESTS += test/tools/doctor.tap
EXTRA_DIST += test/tools/doctor.tap docs/from-mtl-ofi.md
