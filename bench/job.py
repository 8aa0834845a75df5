"""One run of a benchmark program, and the figures that it prints."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time

LIMIT_S = 180

Figures = dict[str, float]


class Job:
    def __init__(self, command: list[str], environment: dict[str, str] | None = None) -> None:
        self.command = command
        self.began = time.monotonic()
        # A file, as a pipe that nobody reads meanwhile could stop the job.
        self.errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=self.errors, text=True,
            env=os.environ | (environment or {}), start_new_session=True,
        )

    def give_up(self) -> None:
        """Ends a job that has taken too long."""
        print(f"no answer in {LIMIT_S} s", file=self.errors, flush=True)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGTERM)

    def finish(self) -> Figures | None:
        """The figures, or None after saying why there are none. The figure "start" is the whole job's time."""
        with self.errors:
            try:
                output = self.process.communicate(timeout=LIMIT_S)[0]
            except subprocess.TimeoutExpired:
                self.give_up()
                output = self.process.communicate()[0]
            if self.process.returncode != 0:
                self.errors.seek(0)
                print(f"\nfailed: {' '.join(self.command)}: {cause(self.errors.read())}", file=sys.stderr)
                return None
        figures = {words[0]: float(words[1]) for words in map(str.split, output.splitlines()) if is_figure(words)}
        if "start" in figures:
            figures["start"] = (time.monotonic() - self.began) * 1e3
        return figures


def cause(errors: str) -> str:
    """What the program said, which a launcher's own report would crowd out, or else the end of that report."""
    return next((line for line in errors.splitlines() if line.startswith("benchmark: ")), errors.strip()[-300:])


def is_figure(words: list[str]) -> bool:
    return len(words) == 2 and words[1][0].isdigit()


def run_one_by_one(commands: list[list[str]]) -> list[Figures | None]:
    return [Job(command).finish() for command in commands]
