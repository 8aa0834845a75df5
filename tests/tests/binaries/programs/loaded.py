"""Adds up the ranks with mpi4py, and prints the MPI libraries that each rank has loaded."""

from pathlib import Path

from mpi4py import MPI  # type: ignore[import-not-found]

world = MPI.COMM_WORLD
assert world.allreduce(world.rank) == sum(range(world.size))
for line in Path("/proc/self/maps").read_text().splitlines():
    if " r-xp " in line and "/libmpi" in line:
        print(line[line.index("/"):])
