# Preloaded by the tests; -rpath makes libtool build a shared object.
check_LTLIBRARIES += test/stock/keep_peers.la test/stock/ring_witness.la
test_stock_keep_peers_la_SOURCES = test/stock/keep_peers.c
test_stock_keep_peers_la_CPPFLAGS = $(COMPONENT_CPPFLAGS)
test_stock_keep_peers_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
test_stock_keep_peers_la_LIBADD = $(OMPI_LIBS)
test_stock_ring_witness_la_SOURCES = test/stock/ring_witness.c
test_stock_ring_witness_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
test_stock_ring_witness_la_LIBADD = -ldl

TESTS += test/stock/rdma-core.tap test/stock/libfabric.tap
EXTRA_DIST += test/stock/libfabric.tap test/stock/rdma-core.tap test/stock/stock.sh
