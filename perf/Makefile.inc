# Each program links Open MPI itself: through this library, libtool would drop the run path.
noinst_LTLIBRARIES += perf/libbench.la
perf_libbench_la_SOURCES = perf/bench.c perf/bench.h perf/options.c perf/options.h \
	perf/figure.h perf/pattern.c perf/pattern.h perf/stream.c
perf_libbench_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)

# tools/Makefile.inc lists these and put_rate, which are installed for the selftest.
perf_bandwidth_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
perf_bandwidth_LDADD = perf/libbench.la $(OMPI_LIBS)
perf_latency_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
perf_latency_LDADD = perf/libbench.la $(OMPI_LIBS)
perf_message_rate_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
perf_message_rate_LDADD = perf/libbench.la $(OMPI_LIBS)

noinst_PROGRAMS += perf/bidirectional perf/exchange
perf_bidirectional_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
perf_bidirectional_LDADD = perf/libbench.la $(OMPI_LIBS)
perf_exchange_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
perf_exchange_LDADD = perf/libbench.la $(OMPI_LIBS)

noinst_PROGRAMS += perf/writedata_latency
perf_put_rate_SOURCES = perf/put_rate.c perf/window.h
perf_put_rate_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
perf_put_rate_LDADD = perf/libbench.la $(OMPI_LIBS)
perf_writedata_latency_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
perf_writedata_latency_LDADD = perf/libbench.la $(OMPI_LIBS)

noinst_PROGRAMS += perf/stress
perf_stress_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
perf_stress_LDADD = $(OMPI_LIBS)

# What perf/instructions and perf/peers run under callgrind, which cannot take a libtool wrapper.
noinst_PROGRAMS += perf/crowd perf/lockstep
perf_crowd_SOURCES = perf/crowd.c perf/counting.c perf/counting.h perf/endpoints.c perf/endpoints.h
perf_crowd_CPPFLAGS = $(CORE_CPPFLAGS)
perf_crowd_LDFLAGS = -no-install
perf_crowd_LDADD = core/libefacore.la $(VERBS_LIBS) -ldl
perf_lockstep_SOURCES = perf/lockstep.c perf/btl_put.c perf/btl_put.h perf/counting.c perf/counting.h \
	perf/meeting.c perf/meeting.h
perf_lockstep_CPPFLAGS = $(COMPONENT_CPPFLAGS)
perf_lockstep_LDFLAGS = -export-dynamic
perf_lockstep_LDADD = perf/libbench.la $(OMPI_LIBS) $(OMPI_INTERNAL_LIBS) -ldl -lpthread

noinst_PROGRAMS += perf/alltoall
perf_alltoall_SOURCES = perf/alltoall.c perf/counting.c perf/endpoints.c
perf_alltoall_CPPFLAGS = $(perf_crowd_CPPFLAGS)
perf_alltoall_LDFLAGS = $(perf_crowd_LDFLAGS)
perf_alltoall_LDADD = $(perf_crowd_LDADD)

noinst_PROGRAMS += perf/one_message
perf_one_message_SOURCES = perf/one_message.c perf/counting.c perf/meeting.c
perf_one_message_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
perf_one_message_LDFLAGS = -export-dynamic
perf_one_message_LDADD = perf/libbench.la $(OMPI_LIBS) -ldl -lpthread

noinst_PROGRAMS += perf/backlog perf/computing
EXTRA_DIST += perf/modelled.py perf/progress perf/published.py perf/wire perf/wire_targets.py
perf_backlog_SOURCES = perf/backlog.c perf/counting.c perf/endpoints.c
perf_backlog_CPPFLAGS = $(CORE_CPPFLAGS)
perf_backlog_LDADD = core/libefacore.la $(VERBS_LIBS) -ldl
perf_computing_SOURCES = perf/computing.c perf/counting.c perf/task.c perf/task.h
perf_computing_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
perf_computing_LDADD = $(OMPI_LIBS) -ldl

noinst_PROGRAMS += perf/one_sided
EXTRA_DIST += perf/windows
perf_one_sided_SOURCES = perf/one_sided.c perf/counting.c
perf_one_sided_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
perf_one_sided_LDADD = $(OMPI_LIBS) -ldl

# tools/Makefile.inc lists it, since it is installed for the selftest.
EXTRA_DIST += perf/collectives
perf_collective_SOURCES = perf/collective.c perf/counting.c
perf_collective_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
perf_collective_LDADD = $(OMPI_LIBS) -ldl

noinst_PROGRAMS += perf/collective_counts
perf_collective_counts_SOURCES = perf/collective_counts.c ompi/mca/coll/efa/coll_efa_plan.c
perf_collective_counts_CPPFLAGS = $(CORE_CPPFLAGS)
perf_collective_counts_LDADD = -lpthread

# Preloaded by the test; -rpath makes libtool build a shared object.
check_LTLIBRARIES += test/perf/corrupt.la
test_perf_corrupt_la_SOURCES = test/perf/corrupt.c
test_perf_corrupt_la_CPPFLAGS = $(AM_CPPFLAGS) $(OMPI_CFLAGS)
test_perf_corrupt_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
test_perf_corrupt_la_LIBADD = $(OMPI_LIBS)
check_LTLIBRARIES += test/perf/slow.la
test_perf_slow_la_SOURCES = test/perf/slow.c
test_perf_slow_la_CPPFLAGS = $(test_perf_corrupt_la_CPPFLAGS)
test_perf_slow_la_LDFLAGS = $(test_perf_corrupt_la_LDFLAGS)
test_perf_slow_la_LIBADD = $(OMPI_LIBS)

TESTS += test/perf/benchmarks.tap test/perf/counts.tap
EXTRA_DIST += perf/callgrind.py perf/compare perf/instructions perf/jobs.py perf/load perf/peers \
	perf/ceilings perf/ceilings.ini \
	perf/awake.py perf/counts.py perf/device_targets.py perf/plot.py perf/stacks.py perf/targets.py perf/timing.py \
	test/perf/benchmarks.tap test/perf/counts.tap
