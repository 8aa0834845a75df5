"""Two hosts made of namespaces: the one that contenders.prepare has entered, and another behind a veth pair."""

import subprocess
from pathlib import Path

ADDRESSES = ["10.77.0.1", "10.77.0.2"]
INTERFACE = "eth0"


def connect(rsh: Path) -> subprocess.Popen[str]:
    """Writes a script that stands in for ssh. The second host lasts for as long as the result's input is open."""
    script = "hostname second; mount -t sysfs sysfs /sys; ip link set lo up; echo ready; exec cat"
    holder = subprocess.Popen(["unshare", "--net", "--uts", "--mount", "sh", "-ec", script],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    if holder.stdout is None or holder.stdout.readline() != "ready\n":
        raise SystemExit("cannot make the namespaces of a second host")
    enter = f"nsenter --target {holder.pid} --net --uts --mount --preserve-credentials"
    subprocess.run(["sh", "-ec", f"""
        mount -t sysfs sysfs /sys
        ip link add {INTERFACE} up type veth peer name {INTERFACE} netns {holder.pid}
        ip address add {ADDRESSES[0]}/24 dev {INTERFACE}
        {enter} sh -ec 'ip address add {ADDRESSES[1]}/24 dev {INTERFACE}; ip link set {INTERFACE} up'
        until ip link show {INTERFACE} | grep -q 'state UP'; do sleep 0.05; done
        until {enter} ip link show {INTERFACE} | grep -q 'state UP'; do sleep 0.05; done
    """], check=True)
    rsh.write_text(f"""#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1
shift
[ "$host" = {ADDRESSES[1]} ] && exec {enter} sh -c "$*"
exec sh -c "$*"
""")
    rsh.chmod(0o755)
    return holder


def slots(ranks: int) -> str:
    """A list of both hosts, with half of the ranks on each."""
    return ",".join(f"{address}:{(ranks + 1) // 2}" for address in ADDRESSES)
