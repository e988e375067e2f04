TESTS += test/cluster/cluster.tap
EXTRA_DIST += test/cluster/agent test/cluster/cluster.sh test/cluster/cluster.tap \
	test/cluster/fake-cluster
