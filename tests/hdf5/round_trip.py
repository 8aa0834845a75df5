#!/usr/bin/env python3
"""Writes or reads three files in a folder with h5py and netCDF4.

`write` and `read` are for their parallel builds, on any number of ranks. `serial` is for the builds without MPI.
"""

import importlib
import re
import sys
import warnings
from pathlib import Path
from typing import Any

# They are in conda's environments, where the type checker does not look.
h5py, netcdf, numpy = (importlib.import_module(name) for name in ("h5py", "netCDF4", "numpy"))

warnings.simplefilter("ignore", DeprecationWarning)

SHAPE = (12, 30, 48)
FIELD = numpy.arange(numpy.prod(SHAPE), dtype="f8").reshape(SHAPE) * 0.5
COUNTS = numpy.arange(1200, dtype=">i4")
# The first is stored by HDF5, and the second by PnetCDF.
NETCDF_FORMATS = {"four.nc": "NETCDF4", "classic.nc": "NETCDF3_64BIT_DATA"}
LAYOUTS: dict[str, dict[str, Any]] = {
    "contiguous": {}, "chunked": {"chunks": (5, 7, 16)}, "compressed": {"chunks": (6, 10, 24), "compression": "gzip"},
}


def mpi_libraries(ours: Path) -> set[Path]:
    """Those that this process has loaded."""
    paths = (Path(line.split()[-1]) for line in Path("/proc/self/maps").read_text().splitlines())
    return {path for path in paths if path == ours or re.match(r"libmpi(ch|fort|cxx|_abi)?\.so", path.name)}


def share(length: int, rank: int, size: int) -> slice:
    return slice(length * rank // size, length * (rank + 1) // size)


def write(folder: Path, comm: Any) -> None:
    # The fastest axis is cut, so that the ranks' pieces interleave.
    box = (slice(None), slice(None), share(SHAPE[2], comm.rank, comm.size))
    with h5py.File(folder / "data.h5", "w", driver="mpio", comm=comm) as file:
        file.attrs["writers"] = comm.size
        for name, layout in LAYOUTS.items():
            dataset = file.create_dataset(name, SHAPE, "f8", **layout)
            with dataset.collective:
                dataset[box] = FIELD[box]
        file.atomic = True
        dealt = slice(comm.rank, None, comm.size)
        file.create_dataset("counts", COUNTS.shape, COUNTS.dtype)[dealt] = COUNTS[dealt]
    for name, kind in NETCDF_FORMATS.items():
        with netcdf.Dataset(folder / name, "w", parallel=True, comm=comm, format=kind) as file:
            for dimension, length in zip("tyx", (None, *SHAPE[1:]), strict=True):
                file.createDimension(dimension, length)
            variable = file.createVariable("field", "f8", ("t", "y", "x"))
            variable.set_collective(True)
            variable[: SHAPE[0], :, box[2]] = FIELD[box]


def read(folder: Path, comm: Any) -> None:
    rows = share(SHAPE[1], comm.rank, comm.size) if comm else slice(None)
    box = (slice(None), rows, slice(None))
    with h5py.File(folder / "data.h5", "r", **({"driver": "mpio", "comm": comm} if comm else {})) as file:
        assert file.attrs["writers"] == 4
        assert numpy.array_equal(file["counts"][:], COUNTS)
        for name in LAYOUTS:
            assert numpy.array_equal(file[name][box], FIELD[box]), name
            if comm:
                with file[name].collective:
                    assert numpy.array_equal(file[name][box], FIELD[box]), name
    for name in NETCDF_FORMATS:
        with netcdf.Dataset(folder / name, **({"parallel": True, "comm": comm} if comm else {})) as file:
            if comm:
                file["field"].set_collective(True)
            assert numpy.array_equal(file["field"][box], FIELD[box]), name


def main(action: str, folder: Path, library: Path) -> None:
    if action == "serial":
        read(folder, None)
        assert not h5py.get_config().mpi
        assert not mpi_libraries(library), mpi_libraries(library)
        return
    mpi = importlib.import_module("mpi4py.MPI")
    assert "rankwire" in mpi.Get_library_version(), mpi.Get_library_version()
    {"write": write, "read": read}[action](folder, mpi.COMM_WORLD)
    assert mpi_libraries(library) == {library}, mpi_libraries(library)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]).resolve())
