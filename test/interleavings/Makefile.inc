check_PROGRAMS += test/interleavings/ring
test_interleavings_ring_SOURCES = test/interleavings/explorer.c test/interleavings/explorer.h \
	test/interleavings/atomics.h test/interleavings/ring.c
test_interleavings_ring_CPPFLAGS = $(CORE_CPPFLAGS)

check_PROGRAMS += test/interleavings/flags
test_interleavings_flags_SOURCES = test/interleavings/explorer.c test/interleavings/flags.c
test_interleavings_flags_CPPFLAGS = $(CORE_CPPFLAGS)

check_PROGRAMS += test/interleavings/cma
test_interleavings_cma_SOURCES = test/interleavings/explorer.c test/interleavings/cma.c
test_interleavings_cma_CPPFLAGS = $(CORE_CPPFLAGS)

check_PROGRAMS += test/interleavings/lock
test_interleavings_lock_SOURCES = test/interleavings/explorer.c test/interleavings/lock.c
test_interleavings_lock_CPPFLAGS = $(CORE_CPPFLAGS)

INTERLEAVING_TESTS = test/interleavings/cma.tap test/interleavings/flags.tap \
	test/interleavings/lock.tap test/interleavings/ring.tap
TESTS += $(INTERLEAVING_TESTS)
EXTRA_DIST += $(INTERLEAVING_TESTS) test/interleavings/scenes.sh
