# shellcheck shell=bash disable=SC2034,SC2154 # for the tests; tap.sh sets $scratch
# For tests of the subcommands that start jobs; source it after tap.sh.

# shellcheck source=test/cluster/cluster.sh
. "$SOURCE_DIR/test/cluster/cluster.sh"

tool=$BUILD_DIR/tools/ompi-efa
softefa_run=$BUILD_DIR/test/softefa/softefa-run

one_host=()
! "$cluster" --loopback true 2>/dev/null || one_host=("$cluster" --loopback)

# The command takes the mpirun on PATH, which must be this build's.
PATH=$(dirname "$MPIRUN"):$PATH

# Puts the sh script on standard input first on PATH, as mpirun.
mock_mpirun() {
    local directory
    directory=$(mktemp -d -p "$scratch")
    { echo '#!/bin/sh' && cat; } >"$directory/mpirun"
    chmod +x "$directory/mpirun"
    PATH=$directory:$PATH
}
