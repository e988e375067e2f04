# Preloaded by the test; -rpath makes libtool build a shared object.
check_LTLIBRARIES += test/stock/ring_witness.la
test_stock_ring_witness_la_SOURCES = test/stock/ring_witness.c
test_stock_ring_witness_la_LDFLAGS = -module -avoid-version -rpath $(abs_builddir)
test_stock_ring_witness_la_LIBADD = -ldl

TESTS += test/stock/rdma-core.tap test/stock/libfabric.tap
EXTRA_DIST += test/stock/libfabric.tap test/stock/rdma-core.tap test/stock/stock.sh
