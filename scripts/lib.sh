# shellcheck shell=bash
# Shared by the scripts: toolchain checks, package installation and builds.
#
# Sourcing it sets $root, $preset and $build. NXL_PRESET selects a preset of CMakePresets.json, and
# NXL_BUILD_DIR overrides that preset's build directory.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
preset=${NXL_PRESET:-release}
build=$root/build-$preset
[[ $preset != release ]] || build=$root/build
build=${NXL_BUILD_DIR:-$build}
[[ $build == /* ]] || build=$PWD/$build

# The release that the ABI must remain compatible with.
released_commit=6f16f6f66463e6207cfe4aaa0e9fc3841f337765

# Debian package names. Compilers and interpreters are absent because Debian's are too old:
# require_tools checks those on PATH.
build_packages=(
    binutils libc6-dev ninja-build pkgconf scdoc
    libhiredis-dev liburiparser-dev libssl-dev uthash-dev libjansson-dev
)
# shellcheck disable=SC2034 # for the scripts that source this file
test_packages=(
    libfaketime libcmocka-dev liblua5.1-0-dev redis-server redis-tools openssl less zsh tmux
    libluajit-5.1-dev systemd
    nutcracker haproxy prometheus
)

print_message() {
    printf '%s\n' "$*" >&2
}

die() {
    print_message "${0##*/}: $*"
    exit 1
}

run_as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# run_quietly COMMAND...: prints the command's output only if it fails.
run_quietly() {
    local output
    output=$("$@" 2>&1) && return
    print_message "$output"
    return 1
}

# install_packages PACKAGE...: installs those that are missing. Without apt, prints their names.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        [[ ${reported_packages-} == *"$*"* ]] ||
            print_message "This needs your system's equivalents of these Debian packages: $*"
        reported_packages+=" $*"
        return
    fi
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    print_message "Installing ${missing[*]}"
    local apt=(run_as_root env DEBIAN_FRONTEND=noninteractive
        apt-get -qq -o DPkg::Lock::Timeout=120)
    run_quietly "${apt[@]}" update || print_message "Continuing with the cached package lists."
    run_quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" ||
        die "cannot install: ${missing[*]}"
}

# require_version NAME MIN_VERSION COMMAND...: exits unless the first version number in the
# command's output is at least MIN_VERSION.
require_version() {
    local name=$1 min_version=$2 output
    shift 2
    local requirement="$name $min_version or later is required"
    command -v "$1" >/dev/null || die "$requirement, but \"$1\" is not on PATH"
    if ! output=$("$@" 2>&1) || [[ ! $output =~ [0-9]+(\.[0-9]+)* ]]; then
        die "$requirement, but \"$*\" printed no version: $output"
    fi
    local version=${BASH_REMATCH[0]}
    printf '%s\n' "$min_version" "$version" | sort --version-sort --check=quiet ||
        die "$requirement, but $(command -v "$1") is version $version"
}

# require_tools TOOL...: exits if one is missing or too old. Installs nothing.
require_tools() {
    local tool
    for tool; do
        case $tool in
        cc) require_version GCC 16 "${CC:-cc}" -dumpversion ;;
        c++) require_version G++ 16 "${CXX:-c++}" -dumpversion ;;
        cmake) require_version CMake 4.4 cmake --version ;;
        python) require_version Python "$(<"$root/.python-version")" python3 --version ;;
        go) require_version Go 1.27 go version ;;
        java) require_version Java 25 javac --version ;;
        maven) require_version Maven 3.10 mvn --batch-mode --quiet --version ;;
        node) require_version Node.js 26 node --version ;;
        *) die "require_tools: unknown tool \"$tool\"" ;;
        esac
    done
}

# The toolchains that build the other lock libraries, for the benchmark and the interop tests.
require_peer_toolchains() {
    require_tools python go java maven node
}

# install_python_packages NAME==VERSION...: sets $venv to a virtual environment that has them. Each
# set of versions has its own, so that a complete one needs no call to pip.
install_python_packages() {
    require_tools python
    local versions
    versions="python$(<"$root/.python-version") $*"
    venv=${XDG_CACHE_HOME:-$HOME/.cache}/nxlock/${versions// /,}
    [[ ! -f $venv/installed ]] || return 0
    print_message "Installing $* in $venv"
    python3 -m venv "$venv"
    run_quietly "$venv/bin/pip" install "$@" || die "cannot install: $*"
    touch "$venv/installed"
}

# Sets $venv to an environment that builds and tests the Python package. Pass its interpreter to
# CMake as NXL_PYTHON.
install_python_build_packages() {
    local requirements
    mapfile -t requirements <"$root/tests/python/requirements.txt"
    install_python_packages "${requirements[@]}"
}

# configure_project [CMAKE_OPTION]...: configures $build with $preset. Under the default preset, a
# directory that is already configured keeps its generator and cache variables.
configure_project() {
    require_tools cc cmake
    [[ " $* " == *" -DBUILD_TESTING=OFF "* ]] || require_tools python
    install_packages "${build_packages[@]}"
    local options=()
    [[ $preset == release && -f $build/CMakeCache.txt ]] || options=(--preset "$preset")
    run_quietly cmake -S "$root" -B "$build" "${options[@]}" "$@" || die "cannot configure $build"
}

# build_project [-DOPTION=VALUE]... [TARGET]...: configures $build and builds the targets, or all.
# The tests and the benchmark need "${test_packages[@]}"; -DBUILD_TESTING=OFF excludes them.
build_project() {
    local options=(-DBUILD_TESTING=ON)
    while [[ ${1-} == -D* ]]; do
        options+=("$1")
        shift
    done
    configure_project "${options[@]}"
    print_message "Building in $build"
    run_quietly cmake --build "$build" --target "${@:-all}" || die "the build in $build failed"
}

# install_released_version: builds $released_commit from the git history, with debug information,
# and sets $released_prefix to the directory that contains its bin, include and lib. The result is
# cached under $build.
install_released_version() {
    local directory=$build/released/$released_commit
    released_prefix=$directory/prefix
    [[ ! -f $directory/installed ]] || return 0

    require_tools cc cmake
    install_packages "${build_packages[@]}" git
    git -C "$root" cat-file -e "$released_commit^{commit}" 2>/dev/null ||
        die "commit $released_commit is not in this clone; run \"git fetch --unshallow\""
    print_message "Building the released version in $directory"
    rm -rf "$directory"
    mkdir -p "$directory/source"
    {
        git -C "$root" archive "$released_commit" | tar -x -C "$directory/source" &&
            run_quietly cmake -G Ninja -S "$directory/source" -B "$directory/build" \
                -DCMAKE_BUILD_TYPE=Debug -DBUILD_TESTING=OFF -DCMAKE_INSTALL_LIBDIR=lib \
                -DCMAKE_EXE_LINKER_FLAGS=-Wl,--enable-new-dtags &&
            run_quietly cmake --build "$directory/build" &&
            run_quietly cmake --install "$directory/build" --prefix "$released_prefix"
    } || die "cannot build commit $released_commit in $directory"
    touch "$directory/installed"
}
