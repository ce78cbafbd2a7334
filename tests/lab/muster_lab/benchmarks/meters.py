"""What a process has used, and how many writes the API server has had."""

from __future__ import annotations

import contextlib
import re
import time
from collections import Counter
from pathlib import Path

import psutil

from muster_lab.api import Api, Object
from muster_lab.control_plane import Cluster

_LABEL = re.compile(r'(\w+)="([^"]*)"')
_WRITES = ("POST", "PUT", "PATCH", "APPLY", "DELETE")


def cpu_seconds(pid: int) -> float:
    """With that of its children, running or ended."""
    process, total = psutil.Process(pid), 0.0
    for each in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = each.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def peak_mib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024


def resident_mib(pid: int) -> int:
    return int(psutil.Process(pid).memory_info().rss) >> 20


def writes_by_kind(api: Api) -> Counter[str]:
    """By anyone, and apart from Leases. A key is such as "PATCH pods/status"."""
    writes: Counter[str] = Counter()
    for line in api.text("GET", "/metrics").splitlines():
        if line.startswith("apiserver_request_total"):
            labels = dict(_LABEL.findall(line))
            if labels["verb"] in _WRITES and labels["resource"] != "leases":
                kind = f"{labels['verb']} {labels['resource']}/{labels['subresource']}".rstrip("/")
                writes[kind] += int(float(line.rsplit(" ", 1)[1]))
    return writes


def api_writes(api: Api) -> int:
    return sum(writes_by_kind(api).values())


class Meter:
    """Counts the writes, and the CPU time of every program in a cluster, from its creation on."""

    def __init__(self, cluster: Cluster, own: list[str]) -> None:
        """`own` names the daemons of the system that is measured."""
        self._cluster, self._own = cluster, own
        self._writes, self._cpu = writes_by_kind(cluster.api), self._cpu_now()

    def _cpu_now(self) -> dict[str, float]:
        daemons = {name: cpu_seconds(pid) for name, pid in self._cluster.space.daemons.pids().items()}
        return {**daemons, "benchmark": time.process_time()}

    def read(self, count: int) -> Object:
        """`count` is how many pieces of work to divide by."""
        cpu = {name: 1000 * (now - self._cpu[name]) / count for name, now in self._cpu_now().items()}
        writes, pids = writes_by_kind(self._cluster.api) - self._writes, self._cluster.space.daemons.pids()
        return {
            "own_cpu_ms_each": round(sum(cpu[name] for name in self._own), 2),
            "own_peak_mib": sum(peak_mib(pids[name]) for name in self._own),
            "all_writes_each": round(sum(writes.values()) / count, 2),
            "cpu_ms_each": {name: round(ms, 2) for name, ms in cpu.items()},
            "writes_each": {kind: round(n / count, 2) for kind, n in writes.most_common() if 100 * n >= count},
        }
