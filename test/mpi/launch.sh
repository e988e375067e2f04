# shellcheck shell=bash
# For tests that start MPI jobs; source it after tap.sh.

# shellcheck source=test/cluster/cluster.sh
. "$SOURCE_DIR/test/cluster/cluster.sh"

# prepare_launch NODESxRANKS_PER_NODE [SOFTEFA_OPTION...]: sets the array $launch to an mpirun
# command for that layout, on the software device if it is given options.
prepare_launch() {
    local nodes=${1%x*} slots=${1#*x}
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
    launch+=("$MPIRUN" -n $((nodes * slots)) --oversubscribe --bind-to none
        --mca mpi_yield_when_idle 1)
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
