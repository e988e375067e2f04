# shellcheck shell=bash disable=SC2154 # tap.sh sets $scratch
# For tests that run window-tests; source it after tap.sh.

# shellcheck source=test/mpi/launch.sh
. "$SOURCE_DIR/test/mpi/launch.sh"

program=$BUILD_DIR/test/mpi/window-tests

build_has() {
    grep -q "^#define HAVE_EFADV_$1 1" "$BUILD_DIR/config.h"
}

build_has_write() {
    build_has DEVICE_ATTR_CAPS_RDMA_WRITE
}

need_write() {
    build_has_write || skip "this build's rdma-core has no RDMA write"
}

need_unsolicited_write() {
    build_has WC_IS_UNSOLICITED || skip "this build's rdma-core has no unsolicited write receive"
}

# prepare_job LAYOUT [SOFTEFA_OPTION...]. Our btl_efa_stats is a synonym, so every test shows one.
prepare_job() {
    if (($# > 1)); then
        prepare_launch "$@" --stats
    else
        prepare_launch "$1"
    fi
    launch+=(--mca mtl efa --mca btl_efa_stats 1)
}

job_passes() {
    succeeds "${launch[@]}" "$@"
    output_has '^[0-9]+ cases passed$'
    output_lacks '^ompi-efa: '
}

passes() {
    job_passes "$program" --scratch "$(mktemp -d -p "$scratch")" "$@"
}

# prepare_nodes LAYOUT PROFILE SEED: with disorder and RNR. The device has one QP for each rank of a
# node, which the MTL and the BTL must therefore share. Sets the array $writes for passes_on_nodes.
prepare_nodes() {
    prepare_job "$1" --profile "$2" --seed "$3" --rnr 3 --max-qps "$(most_ranks_on_a_node "$1")"
    writes=()
    if build_has_write && [[ $2 != c5n && $2 != hpc7g ]]; then
        writes=(--rdma-writes)
    fi
}

passes_on_nodes() {
    passes "${writes[@]}" "$@"
    counters_are 'srd_sends>0' 'reordered_packets>0' 'rnr_retries>0' malformed_packets=0
    output_has '^softefa: hosts=.* limit_refusals=0'
    if ((${#writes[@]})); then
        output_has '^softefa: hosts=.* writes=[1-9]'
    else
        counters_are 'rdma_writes=0' 'rma_in_packets>0'
    fi
}
