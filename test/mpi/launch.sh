# shellcheck shell=bash
# For tests that start MPI jobs; source it after tap.sh.

# shellcheck source=test/cluster/cluster.sh
. "$SOURCE_DIR/test/cluster/cluster.sh"

# most_ranks_on_a_node LAYOUT
most_ranks_on_a_node() {
    tr + '\n' <<<"${1#*x}" | sort -n | tail -n 1
}

# prepare_launch NODESxRANKS_PER_NODE [SOFTEFA_OPTION...]: sets the array $launch to an mpirun
# command for that layout, on the software device if it is given options. The layout A+B+... has
# A ranks on the first node, B on the second, and so on.
prepare_launch() {
    local nodes=${1%x*} slots ranks count hosts=''
    slots=$(most_ranks_on_a_node "$1")
    if [[ $1 == *+* ]]; then
        nodes=0
        for count in ${1//+/ }; do
            hosts+=",node$((++nodes)):$count"
        done
        ranks=(-n $(($1)) --host "${hosts#,}")
    else
        ranks=(-n $((nodes * slots)))
    fi
    shift
    launch=()
    if ((nodes > 1)); then
        need_cluster --nodes "$nodes"
        launch=("$cluster" --nodes "$nodes" --slots "$slots")
    elif "$cluster" --loopback true 2>/dev/null; then
        launch=("$cluster" --loopback)
    fi
    (($# == 0)) || launch+=("$BUILD_DIR/test/softefa/softefa-run" "$@")
    # Yielding keeps the tests quick on a machine that has other work, or few cores.
    launch+=("$MPIRUN" "${ranks[@]}" --oversubscribe --bind-to none
        --mca mpi_yield_when_idle "${YIELD:-1}")
}

# without_thread_caches: adds to $launch, so that glibc keeps no freed block for one thread's use.
without_thread_caches() {
    launch+=(-x GLIBC_TUNABLES=glibc.malloc.tcache_count=0)
}

# Called when a job that should have used cross-memory attach has passed without it.
excuse_missing_cma() {
    local scope=0 setting=/proc/sys/kernel/yama/ptrace_scope
    [[ ! -r $setting ]] || scope=$(<"$setting")
    ((scope < 2)) || skip "passed without cross-memory attach, which ptrace_scope $scope forbids"
    ! grep -q '^Seccomp:.2' /proc/self/status ||
        skip "passed without cross-memory attach, which a seccomp filter may forbid here"
}

# The rest look at the statistics lines of the last command captured.

# shellcheck disable=SC2154 # tap.sh sets $output
counter_total() {
    grep '^ompi-efa stats: ' "$output" | tr ' ' '\n' |
        awk -F= -v name="$1" '$1 == name { sum += $2; seen = 1 } END { if (seen) printf "%.0f", sum }'
}

# counters_are NAME>0|NAME=0...
counters_are() {
    local claim total
    for claim; do
        total=$(counter_total "${claim%[>=]0}")
        [[ -n $total ]] || fail "no rank reported the counter of '$claim'"
        [[ $claim == *'>0' && $total != 0 || $claim == *=0 && $total == 0 ]] ||
            fail "expected $claim, but it is $total"
    done
}
