"""Runs several jobs on this host in turns. bench/turns.h has the other end, and the protocol."""

import socket
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from job import LIMIT_S, Figures, Job


class Player:
    """A job, and a connection to each of its ranks."""

    def __init__(self, command: list[str], address: Path) -> None:
        self.ranks: list[socket.socket] = []
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(str(address))
            listener.listen(socket.SOMAXCONN)
            listener.settimeout(0.1)
            self.job = Job(command, {"BENCH_TURNS": str(address)})
            self.is_playing = self.admit(listener)

    def admit(self, listener: socket.socket) -> bool:
        """Waits until every rank waits for its first turn. Returns whether that came about."""
        size = 1
        while len(self.ranks) < size and self.job.process.poll() is None:
            try:
                self.ranks.append(listener.accept()[0])
                self.ranks[-1].settimeout(LIMIT_S)
                size = int.from_bytes(self.ranks[-1].recv(4), sys.byteorder) or sys.maxsize
            except TimeoutError:
                if time.monotonic() - self.job.began > LIMIT_S:
                    self.job.give_up()
                    return False
        return len(self.ranks) == size and self.tell_ranks()

    def tell_ranks(self) -> bool:
        try:
            return all(rank.send(b".") for rank in self.ranks)
        except ConnectionError:
            return False

    def take_turn(self) -> None:
        try:
            self.is_playing = self.tell_ranks() and all(rank.recv(4) for rank in self.ranks) and self.tell_ranks()
        except ConnectionError:
            self.is_playing = False
        except TimeoutError:
            self.is_playing = False
            self.job.give_up()

    def finish(self) -> Figures | None:
        for rank in self.ranks:
            rank.close()
        return self.job.finish()


def run_in_turns(commands: list[list[str]]) -> list[Figures | None]:
    # They start together, as some take over a second. No turn begins until all have.
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(commands) or 1) as pool:
        players = list(pool.map(Player, commands, (Path(folder, str(number)) for number in range(len(commands)))))
    figures: dict[Player, Figures | None] = {}
    while waiting := [player for player in players if player not in figures]:
        for player in waiting:
            if player.is_playing:
                player.take_turn()
            if not player.is_playing:
                figures[player] = player.finish()
    return [figures[player] for player in players]
