# shellcheck shell=bash disable=SC2154 # tap.sh sets $output and $scratch
# For tests of programs that we did not write; source it after tap.sh.

# shellcheck disable=SC2034 # for the tests
softefa_run=$BUILD_DIR/test/softefa/softefa-run
conda=$SOURCE_DIR/.conda

# missing REASON: CI sets REQUIRE_STOCK_CLIENTS, so that no client drops out unnoticed.
missing() {
    [[ -z ${REQUIRE_STOCK_CLIENTS:-} ]] || fail "$*"
    skip "$*"
}

# A stock client runs on the libraries that it came with.
leave_the_builds_rdma_core() {
    unset LD_LIBRARY_PATH
}

need_conda_environment() {
    [[ -f $conda/$1/stamp ]] ||
        missing "conda-forge's $1 is not installed: run scripts/conda-environments, which needs micromamba"
}

# device_count NAME: from the --stats line of the last command captured.
device_count() {
    grep '^softefa: hosts=' "$output" | tr ' ' '\n' | sed -n "s/^$1=//p"
}

device_counted_at_least() {
    local count
    count=$(device_count "$1")
    ((${count:-0} >= $2)) || fail "the device counted $1=$count, expected at least $2"
}

# Sets the array $trace_libraries to mpirun options under which the ranks' loader keeps a record.
prepare_library_trace() {
    trace=$(mktemp -d -p "$scratch")
    # shellcheck disable=SC2034 # for the tests
    trace_libraries=(-x LD_DEBUG=libs -x LD_DEBUG_OUTPUT="$trace/rank")
}

# ranks_loaded RANKS LIBRARY DIRECTORY: that many ranks loaded it, and none from elsewhere.
ranks_loaded() {
    local paths path
    mapfile -t paths < <(sed -n "s|.*calling init: \(.*/$2\)\$|\1|p" "$trace"/rank.*)
    for path in "${paths[@]}"; do
        echo "a rank loaded $(realpath "$path")"
        equal "$(realpath "$path")" "$(realpath "$3/$2")"
    done
    equal "$(grep -l "calling init: .*/$2\$" "$trace"/rank.* | wc -l)" "$1"
}

# system_directory PKG_CONFIG_NAME
system_directory() {
    pkg-config --variable=libdir "$1"
}
