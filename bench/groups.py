"""Benchmarks that describe themselves: NAME.toml beside NAME.c makes `compare NAME` work.

The program is started as `NAME CASE [BYTES...]`, and prints one line "CASE/CELL FIGURE" for each cell.
"""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Group:
    """The fields of such a file. Only `cases` is required."""

    cases: list[str]
    # Each case runs on each of these numbers of ranks, and on each of these paths: shm, tcp or hosts.
    ranks: list[int] = field(default_factory=lambda: [2])
    paths: list[str] = field(default_factory=lambda: ["shm", "tcp"])
    unit: str = "us"
    higher_is_better: bool = False
    rounds: int = 1
    # Whether the program takes lengths after its case, and whether it uses batches.h and so can take turns.
    takes_lengths: bool = False
    takes_turns: bool = False
    # A program that uses these conda-forge packages, and links with these flags, is built once, for MPICH.
    # rankwire runs that same binary, and Open MPI cannot.
    packages: list[str] = field(default_factory=list)
    link: list[str] = field(default_factory=list)


GROUPS = {file.stem: Group(**tomllib.loads(file.read_text())) for file in sorted(Path(__file__).parent.glob("*.toml"))}
