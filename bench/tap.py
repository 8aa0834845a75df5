"""tap.py FOLDER RSH HOST COMMAND: logs in to a host, and counts what passes on that line into a file of FOLDER."""

import os
import subprocess
import sys
import threading

# A message of so few bytes is a beat or a barrier's signal. The number of beats follows the time and not the ranks.
BARE_UP, BARE_DOWN = 5, 8


def pump(source: int, sink: int, counts: list[int], bare: int, greeting_lines: int) -> None:
    pending = bytearray()
    while chunk := os.read(source, 1 << 16):
        pending += chunk
        while greeting_lines and b"\n" in pending:
            del pending[:pending.index(b"\n") + 1]
            greeting_lines -= 1
        while not greeting_lines and len(pending) >= 4 + (length := int.from_bytes(pending[:4], "little")):
            del pending[:4 + length]
            counts[0] += length > bare
            counts[1] += 4 + length
        try:
            while chunk:
                chunk = chunk[os.write(sink, chunk):]
        except BrokenPipeError:
            return


def main() -> None:
    folder, *login = sys.argv[1:]
    # Linux shares the CPUs among sessions, and each agent has one. So should each line, as on a host of its own.
    os.setsid()
    line = subprocess.Popen(login, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | {"TAPPED": "1"})
    assert line.stdin is not None and line.stdout is not None
    stdin, down, up = line.stdin, [0, 0], [0, 0]

    def pass_down() -> None:
        pump(0, stdin.fileno(), down, BARE_DOWN, 0)
        stdin.close()

    threading.Thread(target=pass_down, daemon=True).start()
    pump(line.stdout.fileno(), 1, up, BARE_UP, 2)
    with open(f"{folder}/{'branch' if 'TAPPED' in os.environ else 'launcher'}-{login[1]}", "w") as file:
        print(down[0] + up[0], down[1] + up[1], file=file)
    os._exit(line.wait())


if __name__ == "__main__":
    main()
