ACLOCAL_AMFLAGS = -I config
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)
AM_CFLAGS = $(WARNING_CFLAGS)

# Each directory's Makefile.inc adds to these.
bin_PROGRAMS =
bin_SCRIPTS =
noinst_PROGRAMS =
noinst_LTLIBRARIES =
pkglib_LTLIBRARIES =
mca_LTLIBRARIES =
check_PROGRAMS =
check_LTLIBRARIES =
check_SCRIPTS =
TESTS =
CLEANFILES =
EXTRA_DIST = CHANGELOG.md CONTRIBUTING.md LICENSE README.md autogen.sh docs scripts \
	config/missing-headers config/modulefile.in config/ompi-release config/ompi-source \
	.ci/run .clang-format .clang-tidy .flake8 .gitignore .mypy.ini .shellcheckrc test/mpi/.clang-tidy

# A test named *.tap reports several results, each with its reason if skipped.
TEST_EXTENSIONS = .tap
TAP_LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/config/aux/tap-driver.sh
AM_TAP_LOG_DRIVER_FLAGS = --comments --ignore-exit
AM_TESTS_ENVIRONMENT = export BUILD_DIR='$(abs_top_builddir)';
EXTRA_DIST += test/tap.sh

include core/Makefile.inc
include opal/mca/common/efa/Makefile.inc
include ompi/mca/mtl/efa/Makefile.inc
include opal/mca/btl/efa/Makefile.inc
include ompi/mca/osc/efa/Makefile.inc
include ompi/mca/coll/efa/Makefile.inc
include ompi/mca/hook/efa/Makefile.inc
include tools/Makefile.inc
include examples/Makefile.inc
include perf/Makefile.inc
include test/softefa/Makefile.inc
include test/unit/Makefile.inc
include test/interleavings/Makefile.inc
include test/cluster/Makefile.inc
include test/mpi/Makefile.inc
include test/mpi/coll/Makefile.inc
include test/mpi/gpu/Makefile.inc
include test/mpi/helper/Makefile.inc
include test/mpi/rma_model/Makefile.inc
include test/mpi/windows/Makefile.inc
include test/stock/Makefile.inc
include test/programs/Makefile.inc
include test/fuzz/Makefile.inc
include test/packages/Makefile.inc
include test/arm64/Makefile.inc
include test/docs/Makefile.inc
