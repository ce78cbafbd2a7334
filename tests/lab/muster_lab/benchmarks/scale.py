"""The scale benchmark: Muster starts on a large cluster in which everything waits, settles, and is restarted.

Only etcd (without fsync) and the API server run. Running pods that are not Muster's take every GPU. The wrappers, in
ten namespaces, differ in size, priority and run timeout. Half wait for the max of a queue that one admitted gang fills,
and half for nodes with GPUs. At the first start no wrapper has a status; at the restart all have.

  plain_lists_seconds  nodes, pods and wrappers at once, in pages of 500, not parsed: the quicker of two tries
  ready_seconds        from the start of the process until /readyz succeeds
  start_ms_*           from the submission of a gang that fits until its Job is seen, for 100 gangs. One is sent every
                       0.1 s, whether or not those before it have started. The first is sent at the moment of ready
  settled_seconds      from the start of the process to the last write before 15 s without one; null if that does not
                       come within the patience. The gangs that are sent just after ready fall in this time
  quiet_*              what happens in the quiet period, which follows those 15 s
  readers              the seconds that muster list, muster why and the dashboard's first view take, and kubectl get

Each further binary gets a copy of etcd's data from before the first one ran.
"""

from __future__ import annotations

import json
import re
import shutil
import signal
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import quote

from muster_lab import control_plane, controller, manifests, network
from muster_lab.api import Api, Object
from muster_lab.benchmarks import meters, readers, scale_cluster
from muster_lab.benchmarks.progress import Progress
from muster_lab.benchmarks.scale_cluster import Sizes
from muster_lab.console import LabError, say
from muster_lab.control_plane import Cluster
from muster_lab.workspace import workspace

WRAPPERS = f"/apis/{manifests.MUSTER}/wrappers"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
LISTED = ("/api/v1/nodes", "/api/v1/pods", WRAPPERS)
PAGE = 500
SILENCE_SECONDS = 15  # at the full size, Muster refreshes its explanations every 10.5 s
PROBES, PROBE_PODS, PROBE_GAP_SECONDS = 100, 4, 0.1


def _pages(api: Api, path: str) -> Iterator[str]:
    token = ""
    while True:
        yield (page := api.text("GET", f"{path}?limit={PAGE}&continue={quote(token)}"))
        # The list's metadata comes first for built-in kinds, and last for others.
        if not (found := re.search(r'"continue":"([^"]+)"', page[:1000] + page[-1000:])):
            return
        token = found[1]


def _plain_lists(api: Api) -> float:
    began = time.monotonic()
    with ThreadPoolExecutor(len(LISTED)) as pool:
        list(pool.map(lambda path: sum(map(len, _pages(api, path))), LISTED))
    return time.monotonic() - began


class Probes:
    def __init__(self, cluster: Cluster) -> None:
        self.api = Api(cluster.kubeconfig)
        self._sent, self._seen = dict[str, float](), dict[str, float]()
        self._progress = Progress(cluster.space.daemons, [controller.NAME])
        self._progress.in_background(self._watch)

    def measure(self) -> Object:
        first, began = len(self._sent), time.monotonic()
        names = [f"probe-{first + index}" for index in range(PROBES)]
        for index, name in enumerate(names):
            time.sleep(max(0, began + index * PROBE_GAP_SECONDS - time.monotonic()))
            self._sent[f"{name}-job"] = time.monotonic()
            self._progress.in_background(partial(self._submit, name))
        self._progress.wait(self._seen, len(self._sent))
        times = sorted(1000 * (self._seen[f"{name}-job"] - self._sent[f"{name}-job"]) for name in names)
        figures = {"median": statistics.median(times), "p99": times[PROBES * 99 // 100 - 1], "worst": times[-1]}
        return {name: round(ms, 1) for name, ms in figures.items()}

    def _watch(self) -> None:
        for _, job in self.api.watch(JOBS):
            if (name := job["metadata"]["name"]) in self._sent and name not in self._seen:
                self._seen[name] = time.monotonic()
                done = manifests.job_completion(PROBE_PODS)
                self._progress.in_background(partial(self.api.text, "PATCH", f"{JOBS}/{name}/status", done))

    def _submit(self, name: str) -> None:
        job = manifests.job(PROBE_PODS, manifests.pod_spec({"cpu": "1"}), managedBy=manifests.PLAYED)
        wrapper = manifests.wrapper(name, {"job": job}, queue=scale_cluster.PROBE_QUEUE)
        self.api.text("POST", manifests.path(wrapper, "default"), wrapper)


def _settle(cluster: Cluster, pid: int, deadline: float) -> tuple[float | None, float, int]:
    """Returns the time of the last write, and the controller's CPU seconds and the count of writes at that time."""
    at, cpu, writes = 0.0, 0.0, -1
    while time.monotonic() < deadline:
        cluster.space.daemons.check()
        if (now := meters.api_writes(cluster.api)) != writes:
            at, cpu, writes = time.monotonic(), meters.cpu_seconds(pid), now
        elif time.monotonic() - at > SILENCE_SECONDS:
            return at, cpu, writes
        time.sleep(1)
    return None, cpu, writes


def _one_life(cluster: Cluster, muster: Path, probes: Probes, quiet: int, patience: int, *, policy: bool) -> Object:
    api, daemons, port = cluster.api, cluster.space.daemons, network.free_port()
    say("Listing...")
    lists = min(_plain_lists(api) for _ in range(2))
    say(f"Starting {muster}...")
    earlier_writes, began = meters.api_writes(api), time.monotonic()
    flags = [f"--listen={network.LOOPBACK}:{port}", *controller.policy_flags(policy=policy)]
    pid = controller.launch(daemons, muster, cluster.kubeconfig, flags)
    daemons.wait_until(controller.NAME, lambda: controller.ask(port, "/readyz") is not None, patience)
    ready = time.monotonic() - began
    say(f"Ready after {ready:.1f} s, where the lists take {lists:.1f} s. Sending gangs that fit...")
    after_ready = probes.measure()
    say("Waiting until it settles...")
    settled, cpu, writes = _settle(cluster, pid, time.monotonic() + patience)
    quiet_cpu = meters.cpu_seconds(pid)
    time.sleep(quiet)
    daemons.check()
    figures = {
        "plain_lists_seconds": round(lists, 2),
        "ready_seconds": round(ready, 2),
        "ready_against_lists": round(ready / lists, 2),
        "start_ms_after_ready": after_ready,
        "settled_seconds": settled and round(settled - began),
        "cpu_seconds_until_settled": round(cpu, 1),
        "writes_until_settled": writes - earlier_writes - 2 * PROBES,
        "quiet_writes": meters.api_writes(api) - writes,
        "quiet_cpu_seconds": round(meters.cpu_seconds(pid) - quiet_cpu, 2),
        "settled_mib": meters.resident_mib(pid),
        "start_ms_settled": probes.measure(),
        "peak_mib": meters.peak_mib(pid),
    }
    say(json.dumps(figures))
    return figures


def _waiting(api: Api, count: int) -> Counter[str]:
    """By reason. The figures mean nothing if any did not wait."""
    listed = (item for page in _pages(api, WRAPPERS) for item in json.loads(page)["items"])
    statuses = [item.get("status", {}) for item in listed if item["metadata"]["name"].startswith("work-")]
    waiting = Counter(each.get("reason", "no status") for each in statuses if each.get("state", "Pending") == "Pending")
    if sum(waiting.values()) != count:
        raise LabError(f"only {sum(waiting.values())} of {count} wrappers are waiting")
    return waiting


def _copy_data(cluster: Cluster, source: str, target: str) -> None:
    daemons, state = cluster.space.daemons, cluster.space.state
    daemons.end("apiserver", signal.SIGKILL)
    daemons.end("etcd", signal.SIGTERM)
    shutil.rmtree(state / target, ignore_errors=True)
    shutil.copytree(state / source, state / target)
    daemons.start_again("etcd")
    daemons.start_again("apiserver")
    daemons.wait_until("apiserver", lambda: cluster.api.answers("/readyz"))


def measure(binaries: Sequence[Path], sizes: Sizes, quiet: int, patience: int, *, policy: bool) -> Object:
    with workspace() as space:
        cluster = control_plane.start(space, network.loopback(), api_only=True)
        began, runs = time.monotonic(), list[Object]()
        controller.install(cluster.kubectl)
        scale_cluster.fill(cluster.api, sizes)
        if policy:  # only now, to fill the cluster sooner
            controller.install_policy(cluster.kubectl)
        set_up = round(time.monotonic() - began)
        for muster in binaries:
            if runs:
                _copy_data(cluster, "etcd-filled", "etcd")
            elif len(binaries) > 1:
                _copy_data(cluster, "etcd", "etcd-filled")
            with ExitStack() as stack:
                probes = Probes(cluster)
                stack.callback(probes.api.close)
                first = _one_life(cluster, muster, probes, quiet, patience, policy=policy)
                space.daemons.end(controller.NAME, signal.SIGTERM)
                again = _one_life(cluster, muster, probes, quiet, patience, policy=policy)
            read = readers.measure(cluster, muster, *scale_cluster.one_that_waits(sizes), sizes.wrappers)
            space.daemons.end(controller.NAME, signal.SIGTERM)
            waiting = _waiting(cluster.api, sizes.wrappers)
            runs.append({"first_start": first, "restart": again, "waiting": waiting, "readers": read})
        return {"set_up_seconds": set_up, "runs": runs}
