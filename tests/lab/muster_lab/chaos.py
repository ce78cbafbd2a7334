"""The chaos run: mixed work on a real control plane, while Muster and the API server are killed again and again.

Two replicas elect a leader. Jobs, pods, pipelines, Services, work that fails and is retried, the AppWrappers of MCAD
and CodeFlare, YuniKorn's Applications and both SparkApplications (with local masters) go through six queues, a
ResourceQuota and preemption, onto simulated nodes. So do labelled Jobs, lone pods and gangs of pods, and a bare pod
that is deleted is created again. At most 150 pieces of work are unfinished at a time. Once all have finished, all are
deleted.

Whenever a leader has worked for 2 to 8 s, the next fault of a shuffled deck strikes: SIGKILL or SIGTERM for the leader,
SIGKILL for the standby or the API server, a compaction of etcd's history, or the drain or the death of a node that has
running pods. A replica that has ended is started again.

An observer reads every change from etcd. After each change: no item is created twice in an attempt, before its
admission or before the item that it comes after; no two attempts overlap; a new attempt has a cause that was recorded
and seen; no queue's max or maxRunning, and no quota, is passed by bookings or by pods, stopping ones included; no Job,
and no bare pod that was neither preempted nor on such a node, is deleted. At the end: all work has ended as it should,
no object is left, and no queue shows usage. The exit status is 1 after a violation.
"""

from __future__ import annotations

import random
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from muster_lab import (
    chaos_checks,
    chaos_history,
    chaos_nodes,
    chaos_work,
    control_plane,
    controller,
    manifests,
    network,
    simulated_nodes,
)
from muster_lab.api import Api, ApiError, Object
from muster_lab.chaos_history import Observer
from muster_lab.console import LabError, say
from muster_lab.control_plane import Cluster
from muster_lab.processes import Daemons
from muster_lab.workspace import workspace

BACKLOG, CALM_SECONDS, STALL_SECONDS = 150, (2, 8), 240
# After faults, a quota's status can count pods that have ended. The next full count must come well before a stall.
MANAGER_FLAGS = ("--resource-quota-sync-period=30s",)
DECK: tuple[str, ...] = (*["kill_leader"] * 2, *["terminate_leader"] * 3, "kill_standby", "kill_api_server", "compact")
DECK += (*["drain_node"] * 2, *["kill_node"] * 2)
# At this level the client logs each 410 that a watch gets.
_LOG, _EXPIRED = "info,kube_runtime::watcher=debug", "too old resource version"


class Faults:
    def __init__(self, cluster: Cluster, observer: Observer, muster: Path, dice: random.Random) -> None:
        self.counts: Counter[str] = Counter()
        self.replicas = Daemons(cluster.space.state)  # apart from the others, because these may end
        self._cluster, self._observer, self._dice = cluster, observer, dice
        self._ports = {f"muster-{index}": network.free_port() for index in range(2)}
        self._deck: list[str] = []
        self._nodes = chaos_nodes.NodeFaults(cluster.api, dice)
        self._due: float | None = None
        for name, port in self._ports.items():
            flags = [f"--listen={network.LOOPBACK}:{port}", f"--log={_LOG}"]
            controller.launch(self.replicas, muster, cluster.kubeconfig, flags, name)

    def revive(self) -> None:
        """A leader exits when it cannot renew its lease, and a replica that starts without an API server too."""
        for name, status in self.replicas.exits().items():
            if status != 1 or "panicked" in self.replicas.log(name).read_text():
                raise LabError(f"{name} crashed with status {status}. {self.replicas.tail(name)}")
            self.counts["replica_exited"] += 1
            self.replicas.start_again(name)

    def strike_if_due(self) -> None:
        self._nodes.repair_if_due()
        if self._due is not None and time.monotonic() < self._due:
            return
        leader = self._leader()
        if leader and self._due is None:
            self._due = time.monotonic() + self._dice.uniform(*CALM_SECONDS)
        elif leader:
            self._deck = self._deck or self._dice.sample(DECK, len(DECK))
            self._strike(self._deck.pop(), leader)
            self._due = None

    def expired_watches(self) -> int:
        return sum(
            _EXPIRED in line for name in self._ports for line in self.replicas.log(name).read_text().splitlines()
        )

    def _leader(self) -> str | None:
        pages = ((name, controller.ask(port, "/metrics") or "") for name, port in self._ports.items())
        return next(
            (name for name, page in pages if {"muster_leader 1", "muster_ready 1"} <= {*page.splitlines()}), None
        )

    def _strike(self, fault: str, leader: str) -> None:
        say(f"{len(self._observer.finished)} finished; {fault}")
        self.counts[fault] += 1
        if fault == "compact":
            self._observer.compact()
        elif fault == "drain_node":
            self._nodes.drain()
        elif fault == "kill_node":
            self._nodes.kill()
        elif fault == "kill_api_server":
            daemons = self._cluster.space.daemons
            daemons.end("apiserver", signal.SIGKILL)
            self._observer.compact()
            daemons.start_again("apiserver")
            daemons.wait_until("apiserver", lambda: self._cluster.api.answers("/readyz"))
        else:
            name = next(name for name in self._ports if (name == leader) != (fault == "kill_standby"))
            self.replicas.end(name, signal.SIGTERM if fault == "terminate_leader" else signal.SIGKILL)
            self.replicas.start_again(name)


def _prepare(cluster: Cluster) -> None:
    api = cluster.api
    controller.install(cluster.kubectl)
    controller.install_policy(cluster.kubectl)
    simulated_nodes.start_kubelet(cluster.space.daemons, cluster.kubeconfig)
    for index in range(chaos_work.NODES):
        simulated_nodes.add(api, str(index), chaos_work.NODE_SIZE)
    for name in chaos_work.NAMESPACES:
        api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    api.call("POST", manifests.path(chaos_work.QUOTA, chaos_work.NAMESPACES[-1]), chaos_work.QUOTA)
    for name, spec in chaos_work.QUEUES.items():
        api.call("POST", manifests.QUEUES, manifests.resource("Queue", name, spec))
    accounts = [f"/api/v1/namespaces/{name}/serviceaccounts/default" for name in chaos_work.NAMESPACES]
    cluster.space.daemons.wait_until("controller-manager", lambda: all(map(api.answers, accounts)))


def _send(api: Api, method: str, manifest: Object) -> bool:
    """Creates or deletes it. False if an API server that has just started is not up to that yet."""
    meta = manifest["metadata"]
    path = manifests.path(manifest, meta["namespace"])
    try:
        if method == "POST":
            api.text(method, path, manifest)
        else:  # by default a Job's pods would be left behind
            api.text(method, f"{path}/{meta['name']}?propagationPolicy=Background")
    except ApiError as error:
        if error.status in (None, 429, 500, 503, 504):
            return False
        if error.status != (409 if method == "POST" else 404):  # an earlier try, whose answer was lost
            raise
    return True


def run(muster: Path, count: int, seed: int, history: Path | None) -> Object:
    dice = random.Random(seed)
    work = chaos_work.work(count, dice)
    by_name = {each["metadata"]["name"]: each for objects in work for each in objects}
    with workspace() as space, ExitStack() as stack:
        flags = (*chaos_history.API_FLAGS, *chaos_nodes.API_FLAGS)
        cluster = control_plane.start(space, network.loopback(), more_api_flags=flags, more_manager_flags=MANAGER_FLAGS)
        stack.callback(cluster.api.close)
        observer = Observer(cluster.network.etcd_port)
        _prepare(cluster)
        faults = Faults(cluster, observer, muster, dice)
        stack.callback(faults.replicas.stop)

        def endure(method: str, may_send: Callable[[int], bool], is_over: Callable[[], bool]) -> None:
            """Sends all work. After a stall it returns too, and the checks name what is stuck."""
            sent, progress, progressed = 0, (0, 0), time.monotonic()
            while (sent < count or not is_over()) and time.monotonic() - progressed < STALL_SECONDS:
                space.daemons.check()
                observer.check()
                faults.revive()
                faults.strike_if_due()
                pause = time.monotonic() + 0.3
                while sent < count and may_send(sent) and time.monotonic() < pause:
                    sent += all(_send(cluster.api, method, each) for each in work[sent])
                while method == "POST" and observer.lost_pods:
                    if not _send(cluster.api, method, by_name[observer.lost_pods[0]]):
                        break
                    observer.lost_pods.pop(0)
                time.sleep(max(0, pause - time.monotonic()))
                if progress != (sent, len(observer.finished)):
                    progress, progressed = (sent, len(observer.finished)), time.monotonic()

        began = time.monotonic()
        endure("POST", lambda sent: sent < len(observer.finished) + BACKLOG, lambda: len(observer.finished) == count)
        finished = time.monotonic()
        say("Deleting the work...")
        observer.note_clean_up()
        endure("DELETE", lambda _: True, observer.is_clean)
        changes = observer.history.copy()
        if history:
            chaos_history.save(changes, history)
        return {
            **chaos_checks.verdict(changes),
            "faults": faults.counts,
            "watches_that_got_410": faults.expired_watches(),
            "seconds_to_finish": round(finished - began),
            "seconds_to_clean_up": round(time.monotonic() - finished),
            "seed": seed,
        }
