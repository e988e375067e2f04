# Installed for the selftest, so tools/Makefile.inc lists it.
test_mpi_mpi_tests_SOURCES = \
	test/mpi/batch.c test/mpi/check.c test/mpi/counters.c test/mpi/harness.h test/mpi/main.c \
	test/mpi/meet.c test/mpi/message.c test/mpi/message.h test/mpi/transfer.c \
	test/mpi/transfer.h perf/pattern.c perf/pattern.h \
	test/mpi/columns.c test/mpi/datatypes.c test/mpi/errors.c test/mpi/matching.c test/mpi/memory.c \
	test/mpi/combinations.c test/mpi/flow.c test/mpi/load.c test/mpi/lookups.c \
	test/mpi/allocator.c test/mpi/levels.c test/mpi/levels.h test/mpi/lifetimes.c \
	test/mpi/odd_types.c \
	test/mpi/packing.c test/mpi/random_types.c test/mpi/random_types.h test/mpi/soak.c \
	test/mpi/remap.c test/mpi/collectives.c \
	test/mpi/reuse.c test/mpi/reuse.h test/mpi/unhooked.c test/mpi/watched.c test/raw_syscall.h \
	test/mpi/model/model.h test/mpi/model/program.c test/mpi/model/receiver.c \
	test/mpi/model/script.c \
	test/mpi/modes.c test/mpi/probe.c test/mpi/progress.c test/mpi/world.c
test_mpi_mpi_tests_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
test_mpi_mpi_tests_LDADD = $(OMPI_LIBS) -ldl -lpthread

TESTS += test/mpi/flow.tap
EXTRA_DIST += test/mpi/flow.tap
TESTS += test/mpi/nics.tap
EXTRA_DIST += test/mpi/nics.tap
TESTS += test/mpi/faults.tap test/mpi/suite.tap test/mpi/selection.tap
EXTRA_DIST += test/mpi/faults.tap
EXTRA_DIST += test/mpi/configurations test/mpi/launch.sh test/mpi/selection.tap \
	test/mpi/suite.tap

check_PROGRAMS += test/mpi/blocks
test_mpi_blocks_SOURCES = test/mpi/blocks.c test/mpi/check.c test/mpi/counters.c perf/pattern.c
test_mpi_blocks_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_blocks_LDADD = $(OMPI_LIBS) -ldl

check_PROGRAMS += test/mpi/finalize
test_mpi_finalize_SOURCES = test/mpi/finalize.c test/mpi/check.c test/mpi/counters.c \
	test/mpi/meet.c test/mpi/message.c perf/pattern.c
test_mpi_finalize_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_finalize_LDADD = $(OMPI_LIBS) -ldl
TESTS += test/mpi/finalize.tap
EXTRA_DIST += test/mpi/finalize.tap

check_PROGRAMS += test/mpi/stream
test_mpi_stream_SOURCES = test/mpi/stream.c test/mpi/batch.c test/mpi/check.c test/mpi/meet.c \
	test/mpi/message.c perf/pattern.c
test_mpi_stream_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_stream_LDADD = $(OMPI_LIBS)

check_LTLIBRARIES += test/mpi/libimpostor.la
test_mpi_libimpostor_la_SOURCES = test/mpi/impostor.c
test_mpi_libimpostor_la_CPPFLAGS = $(COMPONENT_CPPFLAGS)
test_mpi_libimpostor_la_LDFLAGS = -module -avoid-version -rpath /nowhere
test_mpi_libimpostor_la_LIBADD = -ldl
TESTS += test/mpi/wrong_ompi.tap
EXTRA_DIST += test/mpi/wrong_ompi.tap

check_PROGRAMS += test/mpi/mpi4
test_mpi_mpi4_SOURCES = test/mpi/mpi4.c test/mpi/batch.c test/mpi/check.c test/mpi/message.c \
	perf/pattern.c
test_mpi_mpi4_CPPFLAGS = $(COMPONENT_CPPFLAGS)
test_mpi_mpi4_LDADD = $(OMPI_LIBS)
check_PROGRAMS += test/mpi/sessions test/mpi/survivors
test_mpi_sessions_SOURCES = test/mpi/sessions.c test/mpi/check.c test/mpi/levels.c test/mpi/meet.c \
	test/mpi/message.c perf/pattern.c
test_mpi_sessions_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_sessions_LDADD = $(test_mpi_mpi_tests_LDADD)
test_mpi_survivors_SOURCES = test/mpi/survivors.c test/mpi/batch.c test/mpi/check.c \
	test/mpi/message.c perf/pattern.c
test_mpi_survivors_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_survivors_LDADD = $(OMPI_LIBS)
TESTS += test/mpi/mpi4.tap
EXTRA_DIST += test/mpi/mpi4.tap

check_PROGRAMS += test/mpi/outlived
test_mpi_outlived_SOURCES = test/mpi/outlived.c test/mpi/check.c test/mpi/message.c perf/pattern.c
test_mpi_outlived_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_outlived_LDADD = $(OMPI_LIBS)
check_LTLIBRARIES += test/mpi/libraw_calls.la test/mpi/libraw_allocator.la
test_mpi_libraw_calls_la_SOURCES = test/mpi/raw_calls.c test/raw_syscall.h
test_mpi_libraw_calls_la_LDFLAGS = -module -avoid-version -rpath /nowhere
test_mpi_libraw_allocator_la_SOURCES = test/mpi/raw_calls.c
test_mpi_libraw_allocator_la_CPPFLAGS = $(AM_CPPFLAGS) -DOWN_ALLOCATOR
test_mpi_libraw_allocator_la_LDFLAGS = $(test_mpi_libraw_calls_la_LDFLAGS)
TESTS += test/mpi/registrations.tap test/mpi/steering.tap
EXTRA_DIST += test/mpi/registrations.tap test/mpi/steering.tap

check_PROGRAMS += test/mpi/deny
TESTS += test/mpi/machines.tap
EXTRA_DIST += test/mpi/machines.tap

check_PROGRAMS += test/mpi/dynamic test/mpi/huge test/mpi/threads
test_mpi_dynamic_SOURCES = test/mpi/dynamic.c test/mpi/batch.c test/mpi/check.c \
	test/mpi/levels.c test/mpi/meet.c test/mpi/message.c perf/pattern.c
test_mpi_dynamic_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_dynamic_LDADD = $(OMPI_LIBS) -ldl
test_mpi_huge_SOURCES = test/mpi/huge.c test/mpi/check.c perf/pattern.c
test_mpi_huge_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_huge_LDADD = $(OMPI_LIBS)
test_mpi_threads_SOURCES = test/mpi/threads.c test/mpi/check.c test/mpi/message.c perf/pattern.c
test_mpi_threads_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_threads_LDADD = $(OMPI_LIBS) -lpthread
check_PROGRAMS += test/mpi/first-contact
test_mpi_first_contact_SOURCES = test/mpi/first_contact.c test/mpi/check.c
test_mpi_first_contact_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_first_contact_LDADD = $(test_mpi_threads_LDADD)
check_PROGRAMS += test/mpi/early-threads
test_mpi_early_threads_SOURCES = test/mpi/early_threads.c test/mpi/check.c
test_mpi_early_threads_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_early_threads_LDADD = $(test_mpi_threads_LDADD)
check_PROGRAMS += test/mpi/deep-stack
test_mpi_deep_stack_SOURCES = test/mpi/deep_stack.c test/mpi/check.c
test_mpi_deep_stack_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_deep_stack_LDADD = $(OMPI_LIBS)
TESTS += test/mpi/dynamic.tap test/mpi/huge.tap test/mpi/threads.tap
EXTRA_DIST += test/mpi/dynamic.tap test/mpi/huge.tap test/mpi/threads.tap
EXTRA_DIST += test/tsan/run test/tsan/open-mpi.supp

check_PROGRAMS += test/mpi/device-memory
test_mpi_device_memory_SOURCES = test/mpi/device_memory.c test/mpi/check.c
test_mpi_device_memory_CPPFLAGS = $(COMPONENT_CPPFLAGS)
test_mpi_device_memory_CFLAGS = $(COMPONENT_CFLAGS)
test_mpi_device_memory_LDADD = $(OMPI_LIBS) $(OMPI_INTERNAL_LIBS) -ldl
TESTS += test/mpi/device_memory.tap
EXTRA_DIST += test/mpi/device_memory.tap

check_PROGRAMS += test/mpi/failover test/mpi/no-rail
test_mpi_failover_SOURCES = test/mpi/failover.c test/mpi/batch.c test/mpi/check.c \
	test/mpi/message.c perf/pattern.c
test_mpi_failover_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_failover_LDADD = $(OMPI_LIBS) -ldl
test_mpi_no_rail_SOURCES = test/mpi/no_rail.c test/mpi/batch.c test/mpi/check.c test/mpi/meet.c \
	test/mpi/message.c perf/pattern.c
test_mpi_no_rail_CPPFLAGS = $(test_mpi_mpi_tests_CPPFLAGS)
test_mpi_no_rail_LDADD = $(OMPI_LIBS) -ldl
TESTS += test/mpi/failover.tap
EXTRA_DIST += test/mpi/failover.tap

check_LTLIBRARIES += test/mpi/libdeaf_launcher.la
test_mpi_libdeaf_launcher_la_SOURCES = test/mpi/deaf_launcher.c
test_mpi_libdeaf_launcher_la_LDFLAGS = -module -avoid-version -rpath /nowhere

# Preloaded into mpirun, which cannot take a sanitizer's runtime.
check_SCRIPTS += test/mpi/spare_info.so
spare_info_OBJECTS = test/mpi/spare_info.pic.o
CLEANFILES += test/mpi/spare_info.so $(spare_info_OBJECTS)
EXTRA_DIST += test/mpi/spare_info.c
test/mpi/spare_info.pic.o: test/mpi/spare_info.c
	@$(MKDIR_P) $(@D)
	$(AM_V_CC)$(COMPILE) -fno-sanitize=all -fPIC -c -o $@ $(srcdir)/test/mpi/spare_info.c
test/mpi/spare_info.so: $(spare_info_OBJECTS)
	$(AM_V_CCLD)$(CC) $(LDFLAGS) -fno-sanitize=all -shared -o $@ $(spare_info_OBJECTS) -ldl

check_PROGRAMS += test/mpi/why-scenes
test_mpi_why_scenes_SOURCES = test/mpi/why/scenes.c test/mpi/check.c test/mpi/counters.c
test_mpi_why_scenes_CPPFLAGS = $(COMPONENT_CPPFLAGS)
test_mpi_why_scenes_LDADD = $(OMPI_LIBS) -ldl
TESTS += test/mpi/why.tap
EXTRA_DIST += test/mpi/why.tap test/mpi/why/direct
