"""The processes that this one has started, however they have detached themselves."""

import contextlib
import ctypes
import os
import signal
from collections.abc import Collection
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            children.setdefault(int(stat.read_bytes().rpartition(b")")[2].split()[1]), []).append(int(stat.parent.name))
    return children


def below(root: int) -> list[int]:
    children, found = by_parent(), [root]
    for pid in found:
        found.extend(children.get(pid, []))
    return found[1:]


def reap(spared: Collection[int], kill: bool) -> None:
    """Waits for all but the `spared` children. Each death hands us the next generation."""
    while children := [pid for pid in by_parent().get(os.getpid(), []) if pid not in spared]:
        for pid in children if kill else []:
            os.kill(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)
