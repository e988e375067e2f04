# Preloaded by the test; -rpath makes libtool build a shared object.
check_LTLIBRARIES += test/programs/nap.la
test_programs_nap_la_SOURCES = test/programs/nap.c
test_programs_nap_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)

TESTS += test/programs/programs.tap
EXTRA_DIST += test/programs/programs.tap test/programs/hpccinf.txt test/programs/python_client.py
