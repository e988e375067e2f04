if HAVE_CMOCKA
check_PROGRAMS += test/unit/core-tests
endif
test_unit_core_tests_CPPFLAGS = $(CORE_CPPFLAGS) $(CMOCKA_CFLAGS)
test_unit_core_tests_LDADD = core/libefacore_objects.la $(VERBS_LIBS) $(CMOCKA_LIBS) -ldl
test_unit_core_tests_LDFLAGS = -Wl,--wrap=efac_alloc,--wrap=efac_alloc_zeroed,--wrap=realloc,--wrap=mmap
test_unit_core_tests_SOURCES = \
    test/unit/allocation.c \
    test/unit/atomics.c \
    test/unit/av.c \
    test/unit/backlog.c \
    test/unit/budget.c test/unit/burst.h \
    test/unit/close.c \
    test/unit/cma.c \
    test/unit/connections.c \
    test/unit/containers.c \
    test/unit/datagrams.c \
    test/unit/device_memory.c \
    test/unit/direct.c \
    test/unit/failover.c \
    test/unit/failover_exchanges.c \
    test/unit/failover_keepalives.c \
    test/unit/fixture.c test/unit/fixture.h \
    test/unit/flow_control.c \
    test/unit/heads.c \
    test/unit/helper.c \
    test/unit/implicit_peers.c \
    test/unit/incast.c \
    test/unit/loans.c \
    test/unit/losses.c \
    test/unit/lost_peers.c \
    test/unit/main.c \
    test/unit/matching.c \
    test/unit/mr_cache.c \
    test/unit/mr_limits.c \
    test/unit/negotiation.c \
    test/unit/new_buffers.c \
    test/unit/nic_choice.c \
    test/unit/one_sided.c test/unit/one_sided.h \
    test/unit/operation.c test/unit/operation.h \
    test/unit/order.c \
    test/unit/patch.c opal/mca/common/efa/common_efa_patch.c \
    test/unit/platform.c \
    test/unit/poller.c \
    test/unit/pool.c \
    test/unit/protocols.c \
    test/unit/purge.c \
    test/unit/rails.c test/unit/rails.h \
    test/unit/refusals.c \
    test/unit/ring.c \
    test/unit/rma.c \
    test/unit/rma_failures.c \
    test/unit/rma_parts.c \
    test/unit/suite.c test/unit/suite.h \
    test/unit/threads.c \
    test/unit/why.c opal/mca/common/efa/common_efa_text.c \
    opal/mca/common/efa/why/find_groups.c opal/mca/common/efa/why/find_messages.c \
    opal/mca/common/efa/why/find_ranks.c opal/mca/common/efa/why/findings.c \
    opal/mca/common/efa/why/job.c opal/mca/common/efa/why/report_json.c \
    opal/mca/common/efa/why/report_text.c opal/mca/common/efa/why/snapshot.c \
    opal/mca/common/efa/why/words.c \
    test/unit/writedata.c

TESTS += test/unit/core.tap
EXTRA_DIST += test/unit/core.tap
