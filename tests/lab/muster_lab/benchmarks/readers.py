"""Times the commands that read a large cluster, each beside `kubectl get` of the objects that it reads."""

from __future__ import annotations

import os
import signal
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from muster_lab import controller, network
from muster_lab.api import Object
from muster_lab.console import LabError, say
from muster_lab.control_plane import Cluster
from muster_lab.processes import run

ROUNDS = 3
_DASHBOARD = "dashboard"


def measure(cluster: Cluster, muster: Path, namespace: str, waiting: str, count: int) -> Object:
    """Returns medians, in seconds. `waiting` names one of the `count` wrappers that wait, in `namespace`."""
    env, daemons = {**os.environ, "KUBECONFIG": str(cluster.kubeconfig)}, cluster.space.daemons

    def prints(expected: str, *command: object) -> Callable[[], None]:
        def check() -> None:
            if expected not in run(command, env):
                raise LabError(f"{' '.join(map(str, command))} did not print {expected!r}")

        return check

    def first_view() -> None:
        port = network.free_port()
        daemons.start(_DASHBOARD, [muster, "ui", f"--port={port}"], env)

        def is_whole() -> bool:
            page = controller.ask(port, "/") or ""
            return all(part in page for part in ("root.probe", "nodes usable", f">{count:,}<"))

        daemons.wait_until(_DASHBOARD, is_whole)
        daemons.end(_DASHBOARD, signal.SIGKILL)

    commands = {
        "kubectl_get_wrappers": prints(waiting, cluster.kubectl, "get", "wrappers", "-A"),
        "muster_list": prints(waiting, muster, "list", "-A"),
        "kubectl_get_wrappers_pods_nodes": prints(waiting, cluster.kubectl, "get", "wrappers,pods,nodes", "-A"),
        "muster_why": prints("Limits", muster, "why", "-n", namespace, waiting),
        "dashboard": first_view,
    }
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            began = time.monotonic()
            command()
            times[name].append(time.monotonic() - began)
            say(f"{name}: {times[name][-1]:.2f} s")
    return {name: round(statistics.median(each), 2) for name, each in times.items()}
