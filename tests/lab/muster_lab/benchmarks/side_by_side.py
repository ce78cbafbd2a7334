"""Runs one benchmark through several systems in turns, and gives each system's medians.

Every run is a process of its own with a fresh control plane. A round runs each system once, so a change in the
machine's speed falls on all of them alike.
"""

from __future__ import annotations

import fcntl
import json
import socket
import statistics
import struct
import sys
from collections.abc import Sequence

from muster_lab import programs
from muster_lab.api import Object
from muster_lab.console import say
from muster_lab.processes import module, run

ONE_RUN = "--one-run"
_WITH_OWN_NETWORK = ("unshare", "--map-root-user", "--net")
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


class System:
    """Something to measure."""

    name = ""
    # It has no flag against listening on every address, so its runs get a network that has only loopback.
    needs_own_network = False

    def install(self) -> None:
        """Downloads what a run needs."""


def enter_network(system: System) -> None:
    """Called first in the process of one run."""
    if system.needs_own_network:
        with socket.socket() as probe:
            fcntl.ioctl(probe, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))


def compare(systems: Sequence[System], rounds: int) -> Object:
    programs.control_plane()
    programs.client()
    for system in systems:
        system.install()
    runs: dict[str, list[Object]] = {system.name: [] for system in systems}
    for number in range(rounds):
        for system in systems:
            say(f"Round {number + 1} of {rounds}: {system.name}")
            prefix = _WITH_OWN_NETWORK if system.needs_own_network else ()
            figures = run([*prefix, *module("cli", *sys.argv[1:], ONE_RUN, system.name)])
            say(f"{system.name}: {figures.strip()}")
            runs[system.name].append(json.loads(figures))
    return {name: {**medians(each), "rates": [one["rate"] for one in each]} for name, each in runs.items()}


def medians(runs: Sequence[Object]) -> Object:
    """Of each figure, at any depth. One that a run lacks, such as a rare kind of write, counts as 0 there."""
    result: Object = {}
    for key in dict.fromkeys(key for one in runs for key in one):
        if any(isinstance(one.get(key), dict) for one in runs):
            result[key] = medians([one.get(key, {}) for one in runs])
        else:
            result[key] = round(statistics.median(one.get(key, 0) for one in runs), 2)
    return result
