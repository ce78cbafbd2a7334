"""The queue benchmark: gangs without pods, through Muster, Kueue or no controller at all.

Each gang is a Job of four 1-CPU pods; each queue has room for ten gangs. The benchmark stands in for the Job
controller, so no pod is made: it completes a Job 0.2 s after it sees it runnable. First 50 gangs go through an
idle system one at a time (start_ms), then all the others are submitted at once (rate, in gangs a second). `bare`
creates and completes Jobs with no controller, which is what the API server alone allows.

Muster has its admission policy and its lease. A gang is finished when its Wrapper or Workload says so. Writes are
counted by the API server, without Leases, and two for each gang are the benchmark's own.
"""

from __future__ import annotations

import queue
import statistics
import threading
import time
from collections import Counter
from contextlib import ExitStack

from muster_lab import control_plane, manifests, network, simulated_nodes
from muster_lab.api import Api, Object
from muster_lab.benchmarks.meters import Meter
from muster_lab.benchmarks.progress import Progress
from muster_lab.benchmarks.queueing import JOBS, Queueing
from muster_lab.console import LabError
from muster_lab.workspace import workspace

PODS, ROOM, PROBES = 4, 10, 50
RUN_SECONDS, SETTLE_SECONDS = 0.2, 3
SUBMITTERS, COMPLETERS = 4, 8


class Gangs:
    """Submits gangs, plays the Job controller, and notes when each gang starts and is reported finished."""

    def __init__(self, api: Api, progress: Progress, system: Queueing) -> None:
        self.started: dict[str, float] = {}
        self.finished: set[str] = set()
        self.most_running = 0
        self._api, self._system = api, system
        self._running: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._due: queue.SimpleQueue[tuple[float, str, str]] = queue.SimpleQueue()
        for task in (self._play_jobs, self._note_finished, *[self._complete_jobs] * COMPLETERS):
            progress.in_background(task)

    def submit(self, name: str, queue_name: str) -> None:
        job = manifests.job(PODS, manifests.pod_spec({"cpu": "1"}), managedBy=manifests.PLAYED)
        job["metadata"] = {"name": name, "labels": {"lab/queue": queue_name}}
        for submission in self._system.submission(job, queue_name):
            self._api.call("POST", manifests.path(submission, "default"), submission)

    def _play_jobs(self) -> None:
        for _, job in self._api.watch(JOBS):
            name, queue_name = job["metadata"]["name"], job["metadata"]["labels"]["lab/queue"]
            if not job["spec"].get("suspend") and name not in self.started:
                self.started[name] = time.monotonic()
                with self._lock:
                    self._running[queue_name] += 1
                    self.most_running = max(self.most_running, self._running[queue_name])
                self._due.put((self.started[name] + RUN_SECONDS, name, queue_name))

    def _complete_jobs(self) -> None:
        while True:
            due, name, queue_name = self._due.get()  # all run equally long, so they come in order
            time.sleep(max(0, due - time.monotonic()))
            with self._lock:
                self._running[queue_name] -= 1
            self._api.call("PATCH", f"{JOBS}/{name}/status", manifests.job_completion(PODS))

    def _note_finished(self) -> None:
        for _, item in self._api.watch(self._system.results):
            name, status = item["metadata"]["name"], item.get("status", {})
            if status.get("state") == "Failed":
                raise LabError(f"the wrapper {name} failed: {status.get('message')}")
            true = {each["type"] for each in status.get("conditions", []) if each["status"] == "True"}
            if self._system.finished in true:
                self.finished.add(name)


def measure(system: Queueing, count: int, queues: int) -> Object:
    with workspace() as space, ExitStack() as stack:
        # With fsync, because the price of a write is much of what is measured.
        cluster = control_plane.start(space, network.loopback(), fsync=True)
        stack.callback(cluster.api.close)
        for index in range(queues):
            simulated_nodes.add(cluster.api, str(index), {"cpu": "64", "memory": "256Gi"})
        own = system.start(cluster, [f"q{index}" for index in range(queues)], PODS * ROOM)
        progress = Progress(space.daemons, own)
        gangs = Gangs(cluster.api, progress, system)
        time.sleep(SETTLE_SECONDS)
        latencies = [_probe(gangs, progress, index) for index in range(PROBES)]

        meter, began = Meter(cluster, own), time.monotonic()
        progress.for_each(count, SUBMITTERS, lambda index: gangs.submit(f"gang-{index}", f"q{index % queues}"))
        progress.wait(gangs.finished, PROBES + count)
        seconds = time.monotonic() - began
        time.sleep(SETTLE_SECONDS)  # writes that trail the last completion count too
        space.daemons.check()
        if own and gangs.most_running > ROOM:
            raise LabError(f"a queue ran {gangs.most_running} gangs at once, over its quota of {ROOM}")
        start_ms = round(1000 * statistics.median(latencies), 1)
        return {"rate": round(count / seconds, 1), "start_ms": start_ms, **meter.read(count)}


def _probe(gangs: Gangs, progress: Progress, index: int) -> float:
    name, sent = f"probe-{index}", time.monotonic()
    gangs.submit(name, "q0")
    progress.wait(gangs.finished, index + 1)
    if name not in gangs.started:
        raise LabError(f"{name} was reported finished, but its Job never ran")
    return gangs.started[name] - sent
