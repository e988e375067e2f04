bin_PROGRAMS += tools/ompi-efa
tools_ompi_efa_SOURCES = tools/commands.h tools/env.c tools/main.c tools/ompi_info.c \
	tools/ompi_info.h
tools_ompi_efa_CPPFLAGS = $(AM_CPPFLAGS) -DMCA_DIR='"$(mcadir)"' -DOMPI_INFO='"$(OMPI_INFO)"' \
	-DOMPI_COMPONENT_DIR='"$(OMPI_COMPONENT_DIR)"' -DBUILT_FOR_OMPI='"$(OMPI_VERSION)"' \
	-DVERBS_LIBDIR='"$(VERBS_LIBDIR)"'

# The paths above are compiled in, so a new prefix must rebuild the command.
$(tools_ompi_efa_OBJECTS): Makefile

TESTS += test/tools/compile-commands.tap test/tools/ompi-efa.tap
EXTRA_DIST += test/tools/compile-commands.tap test/tools/ompi-efa.tap \
	scripts/check scripts/common.sh \
	scripts/compile-commands scripts/lint scripts/quickstart docs/testing.md
