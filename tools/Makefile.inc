bin_PROGRAMS += tools/ompi-efa
tools_ompi_efa_SOURCES = tools/commands.h tools/emulation.h tools/env.c tools/main.c \
	tools/ompi_info.c tools/ompi_info.h tools/process.c tools/process.h tools/stats.h \
	tools/text.c tools/text.h tools/why.c \
	opal/mca/common/efa/common_efa_text.c opal/mca/common/efa/why/local.c \
	tools/doctor/checks.h tools/doctor/doctor.c tools/doctor/findings.c tools/doctor/findings.h \
	tools/doctor/host.c tools/doctor/loopback.c tools/doctor/nics.c tools/doctor/open_mpi.c \
	tools/doctor/selection.c tools/doctor/variables.c \
	opal/mca/common/efa/common_efa_role.c perf/pattern.c \
	tools/selftest/collectives.c tools/selftest/figures.c tools/selftest/figures.h \
	tools/selftest/benchmarks.c tools/selftest/data_checks.c tools/selftest/job.c \
	tools/selftest/job.h tools/selftest/nodes.c tools/selftest/options.c tools/selftest/options.h \
	tools/selftest/proof.c tools/selftest/proof.h tools/selftest/report.c tools/selftest/report.h \
	tools/selftest/selftest.c tools/selftest/selftest.h tools/selftest/wire.c
tools_ompi_efa_CPPFLAGS = $(CORE_CPPFLAGS) -DMCA_DIR='"$(mcadir)"' -DOMPI_INFO='"$(OMPI_INFO)"' \
	-DOMPI_COMPONENT_DIR='"$(OMPI_COMPONENT_DIR)"' -DBUILT_FOR_OMPI='"$(OMPI_VERSION)"' \
	-DVERBS_LIBDIR='"$(VERBS_LIBDIR)"' -DMPIRUN='"$(MPIRUN)"' -DBIN_DIR='"$(bindir)"' \
	-DLIBEXEC_DIR='"$(pkglibexecdir)"'
tools_ompi_efa_LDADD = core/libefacore_objects.la $(VERBS_LIBS)

# What the command runs as jobs.
pkglibexec_PROGRAMS = perf/bandwidth perf/collective perf/latency perf/message_rate perf/put_rate \
	test/mpi/mpi-tests test/mpi/window-tests tools/probe/wire-probe

tools_probe_wire_probe_SOURCES = tools/probe/ahs.c tools/probe/channel.c tools/probe/channel.h \
	tools/probe/figures.h tools/probe/main.c tools/probe/nics.c tools/probe/probe.h \
	tools/probe/registration.c tools/probe/samples.c tools/probe/samples.h tools/probe/trips.c \
	tools/probe/trips.h
tools_probe_wire_probe_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS) $(OMPI_CFLAGS)
tools_probe_wire_probe_LDADD = $(VERBS_LIBS) $(OMPI_LIBS)

# Named for the Open MPI, so that builds for several can share a `module use` directory.
moduledir = $(pkglibdir)/modulefiles/ompi-efa
module_DATA = modulefiles/$(VERSION)-openmpi-$(OMPI_VERSION)
CLEANFILES += $(module_DATA)
$(module_DATA): config/modulefile.in Makefile
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)sed $(foreach name,VERSION OMPI_VERSION MPIRUN VERBS_LIBDIR bindir mandir mcadir,\
	    -e 's|[@]$(name)@|$(subst &,\&,$($(name)))|g') $< >$@

dist_man_MANS = tools/man/ompi-efa.1 tools/man/softefa-run.1

# The paths above are compiled in, so a new prefix must rebuild the command.
$(tools_ompi_efa_OBJECTS): Makefile

TESTS += test/tools/compile-commands.tap test/tools/layers.tap test/tools/ompi-efa.tap
EXTRA_DIST += test/tools/compile-commands.tap test/tools/layers.tap test/tools/ompi-efa.tap \
	scripts/check scripts/common.sh \
	scripts/compile-commands scripts/lint scripts/quickstart docs/internals/testing.md
TESTS += test/tools/doctor.tap test/tools/manual.tap test/tools/selftest.tap
EXTRA_DIST += test/tools/doctor.tap test/tools/manual.tap test/tools/selftest.tap \
	test/tools/tools.sh
