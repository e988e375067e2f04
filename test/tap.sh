# shellcheck shell=bash
# Shared by the shell tests, which report in TAP. Sourcing it finds the build (BUILD_DIR, or
# build/ in the source tree) and makes the directory $scratch, removed on exit.

SOURCE_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
: "${BUILD_DIR:=$SOURCE_DIR/build}"
if [[ ! -f $BUILD_DIR/build-env.sh ]]; then
    echo "$0: there is no build in $BUILD_DIR. Fix: run scripts/check, or set BUILD_DIR." >&2
    exit 2
fi
# shellcheck source=test/build-env.sh.in
. "$BUILD_DIR/build-env.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
output=$scratch/output
tap_count=0
tap_failures=0

# Exit status of a test that this machine cannot run; its last line says why.
readonly SKIPPED=77

skip() {
    echo "$*"
    exit "$SKIPPED"
}

fail() {
    echo "FAILED: $*"
    exit 1
}

# tap_test NAME COMMAND...: runs one test in a subshell that stops at the first error.
# What it prints is shown if it fails, or if VERBOSE is set.
tap_test() {
    local name=$1
    shift
    tap_run "$@"
    tap_report "$name" $?
}

tap_run() {
    (
        set -e
        "$@"
    ) >"$scratch/log" 2>&1 </dev/null
}

# tap_report NAME STATUS
tap_report() {
    local name=$1 status=$2
    tap_count=$((tap_count + 1))
    if [[ -n ${VERBOSE:-} ]] || ((status != 0 && status != SKIPPED)); then
        sed 's/^/# /' "$scratch/log"
    fi
    case $status in
    0) echo "ok $tap_count - $name" ;;
    "$SKIPPED") echo "ok $tap_count - $name # SKIP $(tail -n 1 "$scratch/log")" ;;
    *)
        echo "not ok $tap_count - $name"
        tap_failures=$((tap_failures + 1))
        ;;
    esac
}

# tap_at_once JOBS NAME...: runs that many tests at a time, each with a $scratch of its own.
tap_at_once() {
    local top=$scratch jobs=$1 name scratch output
    shift
    for name; do
        (($(jobs -rp | wc -l) < jobs)) || wait -n
        scratch=$top/$name output=$top/$name/output
        mkdir "$scratch"
        (
            tap_run "test_$name"
            echo $? >"$scratch/status"
        ) &
    done
    wait
    for name; do
        scratch=$top/$name
        tap_report "$name" "$(<"$scratch/status")"
    done
}

# tap_main [NAME...]: runs the functions test_NAME, by default all of them. A file whose tests
# mostly wait may set $tap_jobs.
tap_main() {
    local names=("$@") name
    (($#)) || mapfile -t names < <(compgen -A function test_ | sed 's/^test_//')
    if ((${tap_jobs:-1} > 1)); then
        tap_at_once "$tap_jobs" "${names[@]}"
    else
        for name in "${names[@]}"; do
            tap_test "$name" "test_$name"
        done
    fi
    tap_finish
}

# The last command of a test file, whose exit status it gives.
tap_finish() {
    echo "1..$tap_count"
    ((tap_failures == 0))
}

# capture COMMAND...: runs it for at most TEST_TIMEOUT seconds, with both streams in $output.
capture() {
    local limit=${TEST_TIMEOUT:-120} status=0
    echo "\$ $*"
    timeout --kill-after=5 "$limit" "$@" >"$output" 2>&1 || status=$?
    # Open MPI 5's launcher may print a NUL, for which grep would take the output as binary.
    sed -i 's/\x00//g' "$output"
    cat "$output"
    ((status != 124 && status != 137)) || fail "killed, or still running after $limit seconds"
    return "$status"
}

succeeds() {
    capture "$@" || fail "exit status $?"
}

fails() {
    if capture "$@"; then
        fail "the command should have failed"
    fi
}

# The two below take an extended regular expression, and look at the last command captured.
output_has() {
    grep -Eq -- "$1" "$output" || fail "no line matches: $1"
}

output_lacks() {
    if grep -Eq -- "$1" "$output"; then
        fail "a line matches: $1"
    fi
}

equal() {
    [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"
}
