check_PROGRAMS += test/interleavings/ring
test_interleavings_ring_SOURCES = test/interleavings/explorer.c test/interleavings/explorer.h \
	test/interleavings/ring.c
test_interleavings_ring_CPPFLAGS = $(CORE_CPPFLAGS)

check_PROGRAMS += test/interleavings/flags
test_interleavings_flags_SOURCES = test/interleavings/explorer.c test/interleavings/flags.c
test_interleavings_flags_CPPFLAGS = $(CORE_CPPFLAGS)

TESTS += test/interleavings/flags.tap test/interleavings/ring.tap
EXTRA_DIST += test/interleavings/flags.tap test/interleavings/ring.tap
