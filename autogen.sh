#!/bin/sh
# Generates configure. Needed in a git checkout; a release tarball already has it.
set -eu
cd "$(dirname "$0")"

need() {
    command -v "$1" >/dev/null 2>&1 && return
    echo "autogen.sh: $1 was not found. Fix: install the package $2." >&2
    exit 1
}

need autoreconf autoconf
need automake automake
need libtoolize libtool
need pkg-config pkg-config
exec autoreconf --install
