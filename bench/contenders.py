"""The MPI implementations that are compared: how each is installed, builds a program and starts it."""

import argparse
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import hosts
from groups import GROUPS, Group

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE.parent / "target/bench"
RSH = PROGRAMS / "rsh"
PEERS = Path(os.environ.get("BENCH_PEERS", Path.home() / ".cache/rankwire-bench"))
PACKAGES = {"openmpi": ["openmpi=5", "ucx"], "mpich": ["mpich=5"]}
PEER_NAMES = ["openmpi", "ucx", "mpich"]


@dataclass
class Build:
    """A build of rankwire: its command, and further options for `rankwire run`."""

    name: str
    command: Path
    options: list[str]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--without", action="append", default=[], choices=PEER_NAMES, help="leave this peer out")
    parser.add_argument("--rankwire", type=Path, default=HERE.parent / "target/release", metavar="FOLDER",
                        help="the build to measure (default: target/release)")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a parameter for that build")
    parser.add_argument("--beside", action="append", default=[], metavar="'NAME=FOLDER [OPTION...]'",
                        help="also show this build of rankwire, which is no peer, such as 'old=../old/target/release' "
                             "or 'spin=target/release --set wait.mode=spin'")


def chosen_builds(parser: argparse.ArgumentParser, args: argparse.Namespace) -> list[Build]:
    """The build to measure, and then those beside it."""
    builds = [Build("rankwire", args.rankwire.resolve() / "rankwire", [word for item in args.set for word in ("--set", item)])]
    for item in args.beside:
        name, _, rest = item.partition("=")
        try:
            folder, *options = shlex.split(rest)
        except ValueError:
            parser.error(f"--beside takes 'NAME=FOLDER [OPTION...]', not {item!r}")
        if not re.fullmatch(r"[\w.-]+", name) or name in ["lead", "bare", *PEER_NAMES, *(build.name for build in builds)]:
            parser.error(f"--beside needs a name of one word that no other column has, not {name!r}")
        builds.append(Build(name, Path(folder).resolve() / "rankwire", options))
    for build in builds:
        if not build.command.is_file():
            parser.error(f"there is no {build.command}; build it first: cargo build --release")
    return builds


def by_name(builds: list[Build], args: argparse.Namespace) -> dict[str, Build | str]:
    everyone: dict[str, Build | str] = {build.name: build for build in builds}
    return everyone | {name: name for name in PEER_NAMES if not args.alone and name not in args.without}


def install(name: str, packages: list[str]) -> Path:
    prefix = PEERS / name
    if not (prefix / "lib/libmpi.so").exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages], check=True)
    return prefix


def shared_binary(program: str) -> Group | None:
    """The program's group, if all contenders run one binary of it."""
    group = GROUPS.get(program)
    return group if group and group.packages else None


def binary(program: str, name: str) -> str:
    return str(PROGRAMS / f"{program}-{'mpich' if shared_binary(program) else name}")


def compile_for_each(program: str, builds: list[Build], with_peers: bool) -> None:
    """Compiles a program for each implementation, and installs the peers from conda-forge first."""
    PROGRAMS.mkdir(parents=True, exist_ok=True)
    # Each library shifts the program's own loops, and where they land can change their speed by a quarter.
    source = ["-O2", "-pthread", "-falign-functions=64", "-falign-loops=64", str(HERE / f"{program}.c"), "-o"]
    group = shared_binary(program)
    prefixes = {name: install(name, packages) for name, packages in PACKAGES.items() if with_peers}
    if group:
        prefixes = {"mpich": install(program, group.packages)}
    for build in () if group else builds:
        subprocess.run([build.command, "cc", *source, binary(program, build.name)], check=True)
    for name, prefix in prefixes.items():
        flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", *(group.link if group else ())]
        subprocess.run(["cc", "-w", *source, binary(program, name), *flags, "-lmpi"], check=True)


def prepare(program: str, builds: list[Build], with_peers: bool) -> None:
    """Compiles, starts this script again in a network namespace that has only loopback, and returns there."""
    if "BENCH_ISOLATED" not in os.environ:
        compile_for_each(program, builds, with_peers)
        flags = "-mn" if os.geteuid() == 0 else "-rmn"
        os.execvpe("unshare", ["unshare", flags, sys.executable, *sys.argv], os.environ | {"BENCH_ISOLATED": "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def bare_socket(build: Path) -> list[str]:
    """The command of connect/examples/bare_socket.rs, between the two hosts."""
    program = build.resolve() / "examples/bare_socket"
    if not program.is_file():
        raise SystemExit(f"there is no {program}: cargo build --release -p rankwire-connect --example bare_socket")
    return [str(program), str(RSH), *hosts.ADDRESSES[:2]]


def commands(who: Build | str, program: str, path: str, ranks: int, threads: int = 1,
             yields: bool = False, host_count: int = 2) -> list[list[str]]:
    """The set-ups to try, the default first. Each ends with the program.

    A peer is credited with its best: with and without cross-process copies, and where threads share a core, with and
    without yielding it. With `yields`, ranks that share cores always yield them. A build of rankwire has one.
    """
    cores = len(os.sched_getaffinity(0))
    # A rank with threads is held to one core only where its share is no more than that.
    # Each of two hosts would begin with the same core.
    pinned = ranks <= cores and (threads == 1 or cores < 2 * ranks) and path != "hosts"
    placement = ["--bind-to", "core" if pinned else "none", "-n", str(ranks)]
    if isinstance(who, Build):
        way = ["--ptl", path]
        if path == "hosts":
            way = ["--ptl", "shm,tcp", "--rsh", str(RSH), "--host", hosts.slots(ranks, host_count)]
        return [[str(who.command), "run", *way, *placement, *who.options, binary(program, who.name)]]
    if who != "mpich" and shared_binary(program):
        return []
    if who == "mpich":
        launcher = [str(PEERS / "mpich/bin/mpiexec"), "-localhost", hosts.ADDRESSES[0] if path == "hosts" else "127.0.0.1"]
        yielding = "-genv MPIR_CVAR_ENABLE_HEAVY_YIELD 1"
    else:
        launcher = [str(PEERS / "openmpi/bin/mpirun"), "--allow-run-as-root", "--oversubscribe"]
        yielding = "--mca mpi_yield_when_idle 1"
    ob1 = "--mca pml ob1 --mca btl"
    ucx = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS="
    cma = "-genv UCX_TLS self,sm -genv MPIR_CVAR_CH4_CMA_ENABLE"
    prte = f"--mca plm_rsh_agent {RSH} --host {hosts.slots(ranks, host_count)}"
    hydra = f"-launcher ssh -launcher-exec {RSH} -hosts {hosts.slots(ranks, host_count)}"
    setups = {
        ("openmpi", "shm"): [f"{ob1} self,sm", f"{ob1} self,sm --mca smsc ^cma"],
        ("openmpi", "tcp"): [f"{ob1} self,tcp --mca btl_tcp_if_include lo"],
        ("ucx", "shm"): [f"{ucx}self,sm", f"{ucx}self,posix"],
        ("ucx", "tcp"): [f"{ucx}self,tcp"],
        ("mpich", "shm"): [f"{cma} 1", f"{cma} 0"],
        ("mpich", "tcp"): ["-genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp -genv MPIR_CVAR_NOLOCAL 1"],
        ("openmpi", "hosts"): [f"{prte} {ob1} self,sm,tcp --mca btl_tcp_if_include {hosts.INTERFACE}"],
        ("ucx", "hosts"): [f"{prte} {ucx}self,sm,tcp"],
        ("mpich", "hosts"): [f"{hydra} -genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp"],
    }[who, path]
    if yields and ranks > cores:
        setups = [f"{setup} {yielding}" for setup in setups]
    if threads > 1 and ranks * threads > cores:
        setups += [f"{setup} {yielding}" for setup in setups]
    return [[*launcher, *setup.split(), *placement, binary(program, "openmpi" if who == "ucx" else who)] for setup in setups]
