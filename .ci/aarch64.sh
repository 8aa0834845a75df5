# shellcheck shell=bash
# Cross-builds for AArch64, unoptimised, and runs programs under qemu-user. Source it after .ci/lib.sh.
apt_install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
cross_rust=$(conda_env rust-aarch64 rust=1.90.0 rust-std-aarch64-unknown-linux-gnu=1.90.0)
cross_build=$PWD/target/aarch64/aarch64-unknown-linux-gnu/debug
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu

# cross COMMAND ARG...: Cargo, always for the same packages, so that each dependency is built once.
cross() {
    RUSTC=$cross_rust/bin/rustc CARGO_TARGET_DIR=target/aarch64 CARGO_BUILD_TARGET=aarch64-unknown-linux-gnu \
        CC_aarch64_unknown_linux_gnu=aarch64-linux-gnu-gcc \
        CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
        CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64 \
        cargo --config profile.dev.opt-level=0 --config 'profile.dev.package."*".opt-level=0' "$1" --quiet \
        --package rankwire-pml --package rankwire-ptl-shm --package rankwire-mpi-abi "${@:2}"
}

# pml_tests FIRST..LAST FILTER...: on these seeds. Two tests of 100,000 messages would take minutes, and two need
# all of their usual seeds to meet the cases that they count.
pml_tests() {
    SEEDS=$1 cross test --test simulated -- --skip 100_000 --skip while_its_bytes_come --skip spoils_no_receive "${@:2}"
}

# shm_tests FILTER...: all but those that start themselves again, which an emulated program cannot.
shm_tests() {
    cross test --test shm -- --skip processes:: --skip all_to_all:: --skip no_descriptor_leaks "$@"
}

# c_program NAME OPTION...: a self-checking program on emulated ranks, under this machine's own launcher.
c_program() {
    aarch64-linux-gnu-gcc -Wall -Werror -pthread -I"$cross_build/include" "tests/tests/mpi/programs/$1.c" \
        -L"$cross_build" -Wl,-rpath,"$cross_build" -lmpi_abi -lm -o "$cross_build/$1"
    "${CARGO_TARGET_DIR:-target}/debug/rankwire" run --no-swap --timeout 300 "${@:2}" qemu-aarch64 "$cross_build/$1" |
        grep -x ok
}

build
cross build --lib --test simulated --test shm
