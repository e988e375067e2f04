check_PROGRAMS += test/interleavings/ring
test_interleavings_ring_SOURCES = test/interleavings/explorer.c test/interleavings/explorer.h \
	test/interleavings/ring.c
test_interleavings_ring_CPPFLAGS = $(CORE_CPPFLAGS)

TESTS += test/interleavings/ring.tap
EXTRA_DIST += test/interleavings/ring.tap
