"""Hosts made of namespaces. The first is the one that contenders.prepare has entered."""

import os
import subprocess
from pathlib import Path

MOST = 254
ADDRESSES = [f"10.77.0.{host + 1}" for host in range(MOST)]
INTERFACE = "eth0"


def hold(name: str) -> subprocess.Popen[str]:
    """A process in new namespaces, which last for as long as its input is open."""
    script = f"hostname {name}; mount -t sysfs sysfs /sys; ip link set lo up; echo ready; exec cat"
    holder = subprocess.Popen(["unshare", "--net", "--uts", "--mount", "sh", "-ec", script],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    if holder.stdout is None or holder.stdout.readline() != "ready\n":
        raise SystemExit("cannot make the namespaces of another host")
    return holder


def entering(pid: int) -> str:
    return f"nsenter --target {pid} --net --uts --mount --preserve-credentials"


def write_rsh(rsh: Path, holders: list[subprocess.Popen[str]]) -> None:
    """Writes a script that stands in for ssh, on any of the hosts."""
    cases = "".join(f'{address}) exec {entering(holder.pid)} sh -c "$*" ;;\n' for address, holder in zip(ADDRESSES[1:], holders, strict=False))
    rsh.write_text(f"""#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1
shift
case $host in
{cases}esac
exec {entering(os.getpid())} sh -c "$*"
""")
    rsh.chmod(0o755)


def connect(rsh: Path) -> subprocess.Popen[str]:
    """Makes a second host behind a veth pair, and gives its holder."""
    holder = hold("second")
    enter = entering(holder.pid)
    subprocess.run(["sh", "-ec", f"""
        mount -t sysfs sysfs /sys
        ip link add {INTERFACE} up type veth peer name {INTERFACE} netns {holder.pid}
        ip address add {ADDRESSES[0]}/24 dev {INTERFACE}
        {enter} sh -ec 'ip address add {ADDRESSES[1]}/24 dev {INTERFACE}; ip link set {INTERFACE} up'
        until ip link show {INTERFACE} | grep -q 'state UP'; do sleep 0.05; done
        until {enter} ip link show {INTERFACE} | grep -q 'state UP'; do sleep 0.05; done
    """], check=True)
    write_rsh(rsh, [holder])
    return holder


def connect_many(rsh: Path, count: int) -> list[subprocess.Popen[str]]:
    """Makes the others of `count` hosts on a bridge, and gives their holders."""
    holders = [hold(f"h{host}") for host in range(1, count)]
    pids = [os.getpid(), *(holder.pid for holder in holders)]
    macs = [f"02:00:00:00:00:{host + 1:02x}" for host in range(count)]
    subprocess.run(["mount", "-t", "sysfs", "sysfs", "/sys"], check=True)
    links = ["link add switch up type bridge mcast_snooping 0"]
    links += [f"link add port{host} up master switch type veth peer name {INTERFACE} address {macs[host]} netns {pid}"
              for host, pid in enumerate(pids)]
    subprocess.run(["ip", "-batch", "-"], input="\n".join(links), text=True, check=True)
    # All namespaces share a table of 1024 neighbours, in which only permanent ones take no room.
    neighbours = [f"neighbour add {ADDRESSES[host]} lladdr {mac} dev {INTERFACE} nud permanent" for host, mac in enumerate(macs)]
    prefixes = [entering(pid) for pid in pids]
    for address, prefix in zip(ADDRESSES, prefixes, strict=False):
        lines = [f"address add {address}/24 dev {INTERFACE}", f"link set {INTERFACE} up", *neighbours]
        subprocess.run([*prefix.split(), "ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)
    waits = [f"until {prefix} ip link show {INTERFACE} | grep -q 'state UP'; do sleep 0.05; done" for prefix in prefixes]
    waits.append("while bridge link show | grep -qv forwarding; do sleep 0.05; done")
    subprocess.run(["sh", "-ec", "\n".join(waits)], check=True)
    write_rsh(rsh, holders)
    return holders


def slots(ranks: int, count: int = 2) -> str:
    """A list of `count` hosts, with an equal part of the ranks on each."""
    return ",".join(f"{address}:{(ranks + count - 1) // count}" for address in ADDRESSES[:count])
