"""Squares numbers in a pool of spawned workers, and checks that they are other processes and on rankwire."""

import os

from mpi4py import MPI  # type: ignore[import-not-found]
from mpi4py.futures import MPIPoolExecutor  # type: ignore[import-not-found]


def square(number: int) -> tuple[int, int]:
    return number * number, os.getpid()


if __name__ == "__main__":
    assert MPI.Get_library_version().startswith("rankwire")
    # The second pool has the default size.
    for workers in (3, None):
        with MPIPoolExecutor(workers) as pool:
            squares, pids = zip(*pool.map(square, range(100)))
            assert pool.num_workers == (workers or max(MPI.COMM_WORLD.Get_attr(MPI.UNIVERSE_SIZE) - 1, 1))
        assert list(squares) == [number * number for number in range(100)]
        assert os.getpid() not in pids
    print("ok")
