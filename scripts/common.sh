# shellcheck shell=bash
# Shared by the scripts: installing packages, and building out of tree.

SOURCE_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BUILD_DIR=$(realpath -m "${BUILD_DIR:-$SOURCE_DIR/build}")
: "${JOBS:=$(nproc)}"

TOOL_PACKAGES=(autoconf automake gcc libc6-dev libtool make pkg-config
    libfabric-dev libhwloc-dev libibverbs-dev ibverbs-providers)
BUILD_PACKAGES=("${TOOL_PACKAGES[@]}" libopenmpi-dev openmpi-bin)

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

step() {
    printf '\n== %s\n' "$*"
}

# quietly LOG COMMAND...: shows the command's output only if it fails.
quietly() {
    local log=$BUILD_DIR/$1.log
    shift
    mkdir -p "$BUILD_DIR"
    "$@" >"$log" 2>&1 && return
    tail -n 40 "$log" >&2
    die "'$*' failed. All its output is in $log."
}

is_installed() {
    dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

# install_missing PACKAGE...
install_missing() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu, so nothing is installed; configure names what it lacks."
        return
    fi
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    step "Installing ${missing[*]}"
    if ((EUID != 0)); then
        as_root=(sudo)
        sudo true || die "packages are missing, and sudo cannot be used. Fix: as root, run
    apt-get update && apt-get install ${missing[*]}"
    fi
    # One unreachable source need not stop us: the install says so if it mattered.
    "${as_root[@]}" apt-get update -qq || true
    # Slim images leave out /usr/share/doc, where pyverbs keeps its tests.
    quietly apt "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --yes \
        --no-install-recommends -o DPkg::Lock::Timeout=300 \
        -o 'DPkg::Options::=--path-include=/usr/share/doc/rdma-core*' "${missing[@]}"
}

debian_mirror() {
    # shellcheck disable=SC2016 # apt's own syntax
    local mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
    [[ -n $mirror ]] || die "apt knows no Debian mirror. Fix: run apt-get update, or set DEBIAN_MIRROR."
    echo "${mirror%/}"
}

# conda_environment NAME PACKAGE...: makes .conda/NAME. The stamp tells a finished environment from
# an interrupted or older one.
conda_environment() {
    local name=$1 directory=$SOURCE_DIR/.conda/$1
    shift
    [[ ! -f $directory/stamp || $(<"$directory/stamp") != "$*" ]] || return 0
    command -v micromamba >/dev/null || die "micromamba is not on PATH. Fix: install it as \
the Mamba project's manual describes under 'Micromamba Installation'; it is a single file."
    step "Installing $* in .conda/$name"
    rm -rf "$directory"
    quietly "conda-$name" micromamba create -y -p "$directory" -c conda-forge "$@"
    echo "$*" >"$directory/stamp"
}

# Is an Open MPI that is not Debian's named by these options of configure, or first on PATH?
has_own_open_mpi() {
    local stamp=$BUILD_DIR/configure.options found
    (($#)) || [[ ! -f $stamp ]] || set -- "$(<"$stamp")"
    found=$(command -v ompi_info || true)
    [[ $* == *--with-ompi=* || ( -n $found && $found != /usr/bin/* && $found != /bin/* ) ]]
}

# choose_open_mpi [CONFIGURE_OPTION...]: for such an Open MPI, BUILD_PACKAGES gets what it takes to
# fetch and configure its release, in place of Debian's.
choose_open_mpi() {
    # shellcheck disable=SC2034 # for the scripts
    ! has_own_open_mpi "$@" ||
        BUILD_PACKAGES=("${TOOL_PACKAGES[@]}" bzip2 ca-certificates curl g++ perl python3)
}

# Prints the options with their paths made absolute, since configure runs in another directory.
absolute_options() {
    local option
    for option; do
        if [[ ! $option =~ =(yes|no)$ && $option =~ ^(--with-(ompi|ompi-source|rdma-core))=([^/].*) ]]; then
            option=${BASH_REMATCH[1]}=$(realpath -ms -- "${BASH_REMATCH[3]/#\~/$HOME}")
        fi
        printf '%s\n' "$option"
    done
}

# configure_build [OPTION...]: without options, a build keeps those that it was given before.
configure_build() {
    local options stamp=$BUILD_DIR/configure.options
    mapfile -t options < <(absolute_options "$@")
    [[ $SOURCE_DIR$BUILD_DIR != *[[:space:]]* ]] ||
        die "libtool cannot build in a path with a space. Fix: move $SOURCE_DIR."
    [[ -x $SOURCE_DIR/configure && -f $SOURCE_DIR/Makefile.in ]] ||
        quietly autogen "$SOURCE_DIR/autogen.sh"
    if [[ -f $stamp ]]; then
        (($#)) || mapfile -t options <"$stamp"
        [[ $(<"$stamp") == "$(printf '%s\n' "${options[@]}")" ]] || quietly clean make_build clean
    fi
    # Every time, since a package may have been installed meanwhile.
    quietly configure env -C "$BUILD_DIR" "$SOURCE_DIR/configure" --prefix="$BUILD_DIR/prefix" \
        "${options[@]}"
    : >"$stamp"
    ((${#options[@]} == 0)) || printf '%s\n' "${options[@]}" >"$stamp"
}

make_build() {
    make --no-print-directory -C "$BUILD_DIR" "$@"
}

# build [CONFIGURE_OPTION...]
build() {
    step "Building in $BUILD_DIR"
    configure_build "$@"
    sed -n '/will be installed under/,$p' "$BUILD_DIR/configure.log"
    quietly make make_build -j"$JOBS"
}
