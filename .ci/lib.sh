# shellcheck shell=bash
# What the CI steps share. Each step installs what it needs, so it also runs alone.
set -euo pipefail

CI_CACHE=${CI_CACHE:-$HOME/.cache/rankwire-ci}
mkdir -p "$CI_CACHE"

# apt ARG...: apt-get, for one step at a time. Daemons that it starts do not inherit the lock.
apt() {
    flock --close "$CI_CACHE/apt.lock" apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

# apt_install PACKAGE...: installs the Debian packages that are missing.
apt_install() {
    local package missing=()
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    apt update
    DEBIAN_FRONTEND=noninteractive apt install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# conda_env NAME PACKAGE...: installs conda-forge packages once, and prints their prefix.
conda_env() {
    local prefix=$CI_CACHE/$1
    shift
    if [ ! -e "$prefix/.complete" ]; then
        rm -rf "$prefix"
        micromamba create -qy -p "$prefix" -c conda-forge "$@" >&2 || return
        touch "$prefix/.complete"
    fi
    echo "$prefix"
}

# Cargo picks the features of dependencies by the packages that it is asked for, and rebuilds everything for each
# new set. So the steps always ask for the whole workspace, as the tests' own build of the product does.

# build: the command, the libraries and the examples, in target/debug.
build() {
    cargo build --quiet --workspace --features "${TEST_FEATURES:-}" --lib --bins --examples
}

# tests NAME ARG...: runs the test program NAME.
tests() {
    cargo test --quiet --workspace --features "${TEST_FEATURES:-}" --test "$1" -- --format pretty "${@:2}"
}

# test_program NAME: builds the test program NAME, and prints its path.
test_program() {
    cargo test --quiet --workspace --features "${TEST_FEATURES:-}" --test "$1" --no-run --message-format json |
        grep -o "/[^\"]*/deps/$1-[0-9a-f]*\"" | tr -d '"' | tail -1
}

# with_rdma: what follows is built with the RDMA transports, and may use .ci/rxe-guest.
with_rdma() {
    apt_install iproute2 ibverbs-providers libibverbs-dev libfabric-dev libclang-dev
    export TEST_FEATURES=verbs,fabric RXE_CACHE=$CI_CACHE/rxe-guest
    # The guest's kernel is downloaded, which takes current lists.
    [ -d "$RXE_CACHE/kernel" ] || apt update
}
