"""The MPI implementations that are compared: how each is installed, builds a program and starts it."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
RANKWIRE = HERE.parent / "target/release/rankwire"
PROGRAMS = HERE.parent / "target/bench"
PEERS = Path(os.environ.get("BENCH_PEERS", Path.home() / ".cache/rankwire-bench"))
PACKAGES = {"openmpi": ["openmpi=5", "ucx"], "mpich": ["mpich=5"]}
PEER_NAMES = ["openmpi", "ucx", "mpich"]


def build(program: str, with_peers: bool) -> None:
    """Compiles a program for each implementation, and installs the peers from conda-forge first."""
    if not RANKWIRE.exists():
        sys.exit("build rankwire first: cargo build --release")
    PROGRAMS.mkdir(exist_ok=True)
    # Each library shifts the program's own loops, and where they land can change their speed by a quarter.
    source = ["-O2", "-falign-functions=64", "-falign-loops=64", str(HERE / f"{program}.c"), "-o"]
    subprocess.run([RANKWIRE, "cc", *source, PROGRAMS / f"{program}-rankwire"], check=True)
    for name, packages in PACKAGES.items() if with_peers else ():
        prefix = PEERS / name
        if not (prefix / "lib/libmpi.so").exists():
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages], check=True)
        flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"]
        subprocess.run(["cc", "-w", *source, PROGRAMS / f"{program}-{name}", *flags], check=True)


def commands(who: str, program: str, path: str, ranks: int) -> list[list[str]]:
    """The set-ups to try, the default first. A peer is credited with its best; rankwire has only its defaults."""
    pinned = ranks <= len(os.sched_getaffinity(0))
    placement = ["--bind-to", "core" if pinned else "none", "-n", str(ranks)]
    binary = str(PROGRAMS / f"{program}-{'openmpi' if who == 'ucx' else who}")
    if who == "rankwire":
        return [[str(RANKWIRE), "run", "--ptl", path, *placement, binary]]
    if who == "mpich":
        settings = {"shm": "UCX_TLS=self,sm", "tcp": "MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp MPIR_CVAR_NOLOCAL=1"}
        hydra = [str(PEERS / "mpich/bin/mpiexec"), "-localhost", "127.0.0.1"]
        return [["env", *settings[path].split(), *hydra, *placement, binary]]
    ob1 = "--mca pml ob1 --mca btl"
    ucx = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS="
    setups = {
        ("openmpi", "shm"): [f"{ob1} self,sm", f"{ob1} self,sm --mca smsc ^cma"],
        ("openmpi", "tcp"): [f"{ob1} self,tcp --mca btl_tcp_if_include lo"],
        ("ucx", "shm"): [f"{ucx}self,sm", f"{ucx}self,posix"],
        ("ucx", "tcp"): [f"{ucx}self,tcp"],
    }[who, path]
    mpirun = [str(PEERS / "openmpi/bin/mpirun"), "--allow-run-as-root", "--oversubscribe"]
    return [[*mpirun, *setup.split(), *placement, binary] for setup in setups]
