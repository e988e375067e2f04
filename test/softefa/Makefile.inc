softefa_device_sources = \
	test/softefa/device/doorbell.c test/softefa/device/mappings.c test/softefa/device/memlock.c \
	test/softefa/device/netlink.c test/softefa/device/pinning.c test/softefa/device/store.c \
	test/softefa/device/fault.c test/softefa/device/hold.c test/softefa/device/relay.c \
	test/softefa/device/ah.c test/softefa/device/command.c test/softefa/device/context.c \
	test/softefa/device/control.c test/softefa/device/cq.c test/softefa/device/dma.c \
	test/softefa/device/engine.c test/softefa/device/fabric.c test/softefa/device/hooks.c \
	test/softefa/device/host.c test/softefa/device/memory.c test/softefa/device/overflow.c \
	test/softefa/device/profile.c test/softefa/device/qp.c test/softefa/device/qp_state.c \
	test/softefa/device/query.c test/softefa/device/receive.c test/softefa/device/schedule.c \
	test/softefa/device/send_queue.c test/softefa/device/transmit.c \
	test/softefa/device/timers.c test/softefa/device/wire.c
softefa_device_headers = \
	test/softefa/device/doorbell.h test/softefa/device/mappings.h test/softefa/device/memlock.h \
	test/softefa/device/netlink.h test/softefa/device/pinning.h test/softefa/device/store.h \
	test/softefa/device/fault.h test/softefa/device/hold.h test/softefa/device/knobs.h \
	test/softefa/device/quota.h test/softefa/device/relay.h \
	test/softefa/softefa.h test/softefa/device/abi.h test/softefa/device/ah.h \
	test/softefa/device/command.h test/softefa/device/context.h test/softefa/device/cq.h \
	test/softefa/device/descriptors.h test/softefa/device/dma.h test/softefa/device/engine.h \
	test/softefa/device/fabric.h test/softefa/device/host.h test/softefa/device/memory.h \
	test/softefa/device/overflow.h test/softefa/device/profile.h test/softefa/device/qp.h \
	test/softefa/device/qp_state.h test/softefa/device/query.h test/softefa/device/receive.h \
	test/softefa/device/schedule.h test/softefa/device/send_queue.h test/softefa/device/transmit.h \
	test/softefa/device/timers.h test/softefa/device/wire.h

# The library is preloaded into shells and mpirun, which cannot take a sanitizer's runtime, so it
# has a rule of its own. The device's tests link the same sources with the sanitizers on.
softefadir = $(pkglibdir)
softefa_DATA = test/softefa/libsoftefa.so
CLEANFILES += test/softefa/libsoftefa.so
test/softefa/libsoftefa.so: $(softefa_device_sources) $(softefa_device_headers) Makefile
	@$(MKDIR_P) test/softefa
	$(AM_V_CCLD)$(CC) $(AM_CPPFLAGS) $(VERBS_CFLAGS) $(CPPFLAGS) $(WARNING_CFLAGS) $(CFLAGS) \
		$(LDFLAGS) -fno-sanitize=all -fPIC -fvisibility=hidden -shared -Wl,-Bsymbolic-functions \
		-o $@.tmp $(addprefix $(srcdir)/,$(softefa_device_sources)) -pthread -ldl && mv $@.tmp $@

bin_PROGRAMS += test/softefa/softefa-run
test_softefa_softefa_run_SOURCES = \
	test/softefa/launcher/main.c test/softefa/launcher/options.c test/softefa/launcher/options.h \
	test/softefa/launcher/scratch.c test/softefa/launcher/scratch.h test/softefa/launcher/layout.h \
	test/softefa/launcher/sysfs.c test/softefa/launcher/sysfs.h \
	test/softefa/launcher/wires.c test/softefa/launcher/wires.h \
	test/softefa/device/fabric.c test/softefa/device/host.c test/softefa/device/profile.c \
	test/softefa/device/schedule.c test/softefa/device/timers.c
test_softefa_softefa_run_CPPFLAGS = $(AM_CPPFLAGS) -DSOFTEFA_PACKAGE='"$(PACKAGE)"' \
	-DSOFTEFA_LIBDIR='"$(softefadir)"'
test_softefa_softefa_run_LDFLAGS = -pthread
EXTRA_test_softefa_softefa_run_DEPENDENCIES = test/softefa/libsoftefa.so

if HAVE_CMOCKA
check_PROGRAMS += test/softefa/tests/device-tests
endif
test_softefa_tests_device_tests_SOURCES = $(softefa_device_sources) $(softefa_device_headers) \
	test/softefa/tests/faults.c test/softefa/tests/knobs.c test/softefa/tests/misuse.c \
	test/softefa/tests/main.c test/softefa/tests/node.c test/softefa/tests/node.h \
	test/softefa/tests/suites.h test/softefa/tests/disorder.c test/softefa/tests/objects.c \
	test/softefa/tests/doorbells.c test/softefa/tests/kernel.c test/softefa/tests/pinning.c \
	test/softefa/tests/processes.c test/softefa/tests/rdma.c test/softefa/tests/rnr.c \
	test/softefa/tests/rings.c test/softefa/tests/wire.c \
	test/softefa/tests/send.c
test_softefa_tests_device_tests_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS) $(CMOCKA_CFLAGS)
test_softefa_tests_device_tests_LDFLAGS = -export-dynamic -pthread
test_softefa_tests_device_tests_LDADD = $(VERBS_LIBS) $(CMOCKA_LIBS) -ldl

check_PROGRAMS += test/softefa/tests/mpi-client
test_softefa_tests_mpi_client_SOURCES = test/softefa/tests/mpi_client.c
test_softefa_tests_mpi_client_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
test_softefa_tests_mpi_client_LDADD = $(OMPI_LIBS) -ldl
TESTS += test/softefa/tests/strictness.tap
EXTRA_DIST += test/softefa/tests/strictness.tap

TESTS += test/softefa/tests/device.tap test/softefa/tests/launcher.tap
EXTRA_DIST += test/softefa/tests/device.tap test/softefa/tests/launcher.tap
TESTS += test/softefa/tests/published.tap
EXTRA_DIST += test/softefa/tests/published.tap
