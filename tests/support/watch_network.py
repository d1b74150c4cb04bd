"""Runs a command inside an empty network namespace, and prints what it listened on and what it tried to send out.

The namespace gets an interface with a default route, so that programs see an ordinary machine. Its other end is in
the same namespace and leads nowhere.
"""

import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil

OWN, GATEWAY = "10.77.0.1", "10.77.0.2"
ETH_P_ALL, ETH_P_IP, DNS = 0x0003, 0x0800, 53

assert not psutil.net_if_addrs().get("eth0"), "run this under `unshare --net`"
ipv6 = Path("/proc/sys/net/ipv6/conf/default/disable_ipv6")
if ipv6.exists():
    ipv6.write_text("1")
for words in (
    "link set lo up",
    "link add name eth0 type veth peer name nowhere",
    f"address add {OWN}/24 dev eth0",
    "link set nowhere up",
    "link set eth0 up",
    f"neighbour add {GATEWAY} lladdr 02:00:00:00:00:02 dev eth0",
    f"route add default via {GATEWAY}",
):
    subprocess.run(["ip", *words.split()], check=True)

sent, listening = [], set()


def sniff(tap):
    while True:
        frame, (interface, protocol, *_) = tap.recvfrom(64)
        port = int.from_bytes(frame[36:38]) if protocol == ETH_P_IP else None
        # A name lookup leaves the machine even when the resolver is on loopback.
        if interface == "eth0" or port == DNS:
            sent.append([socket.inet_ntoa(frame[30:34]), port])


for name in ("eth0", "lo"):
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL))
    tap.bind((name, ETH_P_ALL))
    threading.Thread(target=sniff, args=(tap,), daemon=True).start()

with subprocess.Popen(sys.argv[1:], stdout=sys.stderr) as command:
    while command.poll() is None:
        for each in psutil.net_connections("inet"):
            if each.status == psutil.CONN_LISTEN or (each.type == socket.SOCK_DGRAM and not each.raddr):
                listening.add(each.laddr.ip.removeprefix("::ffff:"))
        time.sleep(0.1)
time.sleep(0.2)
print(json.dumps({"status": command.returncode, "listening": sorted(listening), "sent": sent}))
