# shellcheck shell=bash
# For tests that use the fake cluster; source it after tap.sh.

cluster=$SOURCE_DIR/test/cluster/fake-cluster

# need_cluster [OPTION...]: skips the test where this machine cannot make such a cluster.
need_cluster() {
    local why
    why=$("$cluster" "$@" true 2>&1) || {
        (($? == SKIPPED)) && skip "$why"
        fail "$why"
    }
}
