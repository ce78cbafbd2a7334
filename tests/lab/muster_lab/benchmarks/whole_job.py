"""The benchmark of whole jobs: gangs with their pods, from the first create until the last Job is Complete.

Each gang is a Job of 1-CPU pods that run for one second. The real Job controller makes the pods, the real
kube-scheduler or the peer's scheduler binds them, and a simulated kubelet reports them Running and Succeeded. The gangs
go to ten queues in turn. Each queue has a limit, but the queues and the nodes have room for all of the work, so a
system is slower than `bare` Jobs only by what it costs.

The rate is in gangs a second. start_ms is the median time from a submission until the gang's last pod runs, for ten
gangs that go through the idle system first, one at a time.
"""

from __future__ import annotations

import math
import random
import statistics
import time
from contextlib import ExitStack

from muster_lab import control_plane, manifests, network, simulated_nodes
from muster_lab.api import Api, Object
from muster_lab.benchmarks.meters import Meter
from muster_lab.benchmarks.progress import Progress
from muster_lab.benchmarks.queueing import JOBS, Queueing
from muster_lab.console import LabError
from muster_lab.workspace import workspace

PODS = "/api/v1/namespaces/default/pods"
QUEUES, NODE_CPUS, PROBES, SUBMITTERS, SETTLE_SECONDS = 10, 64, 10, 4, 3


class Jobs:
    def __init__(self, api: Api, progress: Progress, system: Queueing, pods: int) -> None:
        self.completed: dict[str, float] = {}
        self._api, self._progress, self._system, self._pods = api, progress, system, pods
        progress.in_background(self._note_completed)

    def submit(self, name: str, queue: str) -> None:
        job = manifests.job(self._pods, manifests.pod_spec({"cpu": "1"}, "sleep 1"))
        job["metadata"] = {"name": name, "labels": {}}
        for submission in self._system.submission(job, queue):
            self._api.text("POST", manifests.path(submission, "default"), submission)

    def _note_completed(self) -> None:
        for _, job in self._api.watch(JOBS):
            name, status = job["metadata"]["name"], job["status"]
            if status.get("failed"):
                raise LabError(f"a pod of the Job {name} failed")
            if "completionTime" in status:
                self.completed.setdefault(name, time.monotonic())

    def probe(self) -> float:
        """Returns the median time to start a gang."""
        running: dict[str, float] = {}

        def note_running() -> None:
            for _, pod in self._api.watch(PODS):
                is_of_job = "batch.kubernetes.io/job-name" in pod["metadata"].get("labels", {})
                if is_of_job and pod["status"]["phase"] != "Pending":
                    running.setdefault(pod["metadata"]["name"], time.monotonic())
                if len(running) == PROBES * self._pods:
                    return

        self._progress.in_background(note_running)
        times, dice = [], random.Random(0)
        for index in range(PROBES):
            time.sleep(dice.random())  # or the gangs would keep step with a scheduler's cycle
            sent = time.monotonic()
            self.submit(f"probe-{index}", "q0")
            self._progress.wait(running, (index + 1) * self._pods)
            times.append(max(running.values()) - sent)
        self._progress.wait(self.completed, PROBES)
        return statistics.median(times)


def measure(system: Queueing, count: int, pods: int) -> Object:
    with workspace() as space, ExitStack() as stack:
        cluster = control_plane.start(space, network.loopback(), fsync=True)
        stack.callback(cluster.api.close)
        simulated_nodes.start_kubelet(space.daemons, cluster.kubeconfig)
        room = pods * (math.ceil(count / QUEUES) + PROBES)
        for index in range(math.ceil(QUEUES * room / NODE_CPUS)):
            simulated_nodes.add(cluster.api, str(index), {"cpu": str(NODE_CPUS), "memory": "256Gi"})
        own = system.start(cluster, [f"q{index}" for index in range(QUEUES)], room)
        progress = Progress(space.daemons, own)
        jobs = Jobs(cluster.api, progress, system, pods)
        time.sleep(SETTLE_SECONDS)
        start = jobs.probe()

        meter, began = Meter(cluster, own), time.monotonic()
        progress.for_each(count, SUBMITTERS, lambda index: jobs.submit(f"gang-{index}", f"q{index % QUEUES}"))
        progress.wait(jobs.completed, PROBES + count)
        seconds = max(jobs.completed.values()) - began
        return {"rate": round(count / seconds, 2), "start_ms": round(1000 * start), **meter.read(count)}
