"""Where a cluster listens: on free loopback ports, or in a network namespace of its own with no way out."""

from __future__ import annotations

import random
import socket
from dataclasses import dataclass

from muster_lab import host
from muster_lab.console import LabError
from muster_lab.processes import module, run
from muster_lab.workspace import Workspace

LOOPBACK = "127.0.0.1"
BRIDGE = "cni0"
NODE_ADDRESS = "10.88.0.1"
POD_RANGE = "10.88.0.0/24"
# Pods have an IPv6 address as well. Services and the API server have none.
NODE_ADDRESS_V6 = "fd88::1"
POD_RANGE_V6 = "fd88::/64"
SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE_ADDRESS = "10.96.0.1"

_reservations: list[socket.socket] = []


@dataclass(frozen=True)
class Network:
    enter: tuple[str, ...]  # put before a command to run it in this network
    address: str
    api_port: int
    etcd_port: int
    etcd_peer_port: int
    outside_port: int  # the API server, on the machine's own loopback


def loopback() -> Network:
    api_port = free_port()
    return Network((), LOOPBACK, api_port, free_port(), free_port(), api_port)


def isolated(space: Workspace) -> Network:
    host.add_namespace(space.state)
    # nsenter, because `ip netns exec` remounts /sys and so hides the cgroups from the kubelet.
    enter = ("nsenter", f"--net={host.namespace(space.state)}")
    for step in (
        "ip link set lo up",
        f"ip link add {BRIDGE} type bridge",
        f"ip addr add {NODE_ADDRESS}/24 dev {BRIDGE}",
        f"ip addr add {NODE_ADDRESS_V6}/64 dev {BRIDGE} nodad",
        f"ip link set {BRIDGE} up",
        f"ip route add {SERVICE_RANGE} dev {BRIDGE}",
        "echo 1 >/proc/sys/net/ipv4/ip_forward",
    ):
        run([*enter, "sh", "-c", step])
    # A socket stays in the namespace that it was made in, so the forwarder listens outside and connects inside.
    with socket.create_server((LOOPBACK, 0)) as listener:
        network = Network(enter, NODE_ADDRESS, 6443, 2379, 2380, listener.getsockname()[1])
        forwarder = module("forwarder", listener.fileno(), network.address, network.api_port)
        space.daemons.start("forwarder", [*enter, *forwarder], pass_fds=[listener.fileno()])
    return network


def free_port() -> int:
    """A port that stays free until a daemon binds it.

    It lies below the range that Linux gives to outgoing connections, and an abstract socket named after it keeps
    other clusters from choosing it for as long as this process lives.
    """
    for port in random.sample(range(20000, 32768), 200):
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0muster-lab-port-{port}")
            socket.create_server((LOOPBACK, port)).close()
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port
    raise LabError(f"found no free port on {LOOPBACK}")
