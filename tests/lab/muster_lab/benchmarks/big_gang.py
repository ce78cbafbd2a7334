"""The benchmark of one large gang: which stage between admission and Running is the slowest.

One wrapper holds a Job whose pods take a GPU each, on simulated nodes that have eight each and no more than it needs.
The real Job controller creates the pods, Muster nominates their nodes and lifts their gates, the real scheduler binds
them, and the simulated kubelet reports them Running. One watch notes when each pod passes each stage.

  lag_ms_*       for each pod, the time since it passed the stage before; for the Job controller, since the admission
  span_seconds   from the first pod that reaches the stage until the last has passed it
  added_seconds  from when the last pod passed the stage before until the last passed this one; these add up

The controller manager and the scheduler may each send 500 requests a second, in bursts of 500. Kubernetes ships them
with 20 and 50, in bursts of 30 and 100. Muster has at most 64 such writes in flight for a namespace, the kubelet 8.
"""

from __future__ import annotations

import math
import statistics
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from muster_lab import control_plane, controller, manifests, network, simulated_nodes
from muster_lab.api import Api, Object
from muster_lab.benchmarks import meters
from muster_lab.console import LabError, say
from muster_lab.workspace import workspace

WRAPPERS = f"/apis/{manifests.MUSTER}/namespaces/default/wrappers"
STAGES = ("job_controller", "muster", "scheduler", "kubelet")
GPU, GPUS, SETTLE_SECONDS, PATIENCE_SECONDS = "nvidia.com/gpu", 8, 3, 900


class Timeline:
    def __init__(self, api: Api) -> None:
        self.states: dict[str, float] = {}  # when the wrapper entered each
        self.passed: dict[str, dict[str, float]] = {stage: {} for stage in STAGES}  # by pod
        self.nominated: dict[str, str] = {}
        self.bound: dict[str, str] = {}
        for task in (self._watch_wrapper, self._watch_pods):
            threading.Thread(target=task, args=[api], daemon=True).start()

    def _watch_wrapper(self, api: Api) -> None:
        for _, wrapper in api.watch(WRAPPERS):
            self.states.setdefault(wrapper.get("status", {}).get("state", ""), time.monotonic())

    def _watch_pods(self, api: Api) -> None:
        for _, pod in api.watch("/api/v1/namespaces/default/pods"):
            now, name, spec, status = time.monotonic(), pod["metadata"]["name"], pod["spec"], pod["status"]
            passed = (True, not spec.get("schedulingGates"), "nodeName" in spec, status["phase"] == "Running")
            for stage, has_passed in zip(STAGES, passed):
                if has_passed:
                    self.passed[stage].setdefault(name, now)
            if "nominatedNodeName" in status:
                self.nominated.setdefault(name, status["nominatedNodeName"])
            if "nodeName" in spec:
                self.bound[name] = spec["nodeName"]

    def stages(self) -> Object:
        figures, before = {}, dict.fromkeys(self.bound, self.states["Starting"])
        for stage, passed in self.passed.items():
            lags = sorted(1000 * (passed[pod] - before[pod]) for pod in before)
            figures[stage] = {
                "lag_ms_median": round(statistics.median(lags)),
                "lag_ms_p99": round(lags[len(lags) * 99 // 100]),
                "span_seconds": round(max(passed.values()) - min(before.values()), 2),
                "added_seconds": round(max(passed.values()) - max(before.values()), 2),
            }
            before = passed
        return figures


def measure(muster: Path, pods: int, *, policy: bool, stock_rate_limits: bool) -> Object:
    with workspace() as space, ExitStack() as stack:
        cluster = control_plane.start(space, network.loopback(), fsync=True, stock_rate_limits=stock_rate_limits)
        api, daemons = cluster.api, space.daemons
        stack.callback(api.close)
        simulated_nodes.start_kubelet(daemons, cluster.kubeconfig)
        for index in range(math.ceil(pods / GPUS)):
            simulated_nodes.add(api, str(index), {"cpu": "96", "memory": "768Gi", GPU: str(GPUS)})
        pid = controller.start(daemons, muster, cluster.kubectl, cluster.kubeconfig, policy=policy)
        timeline = Timeline(api)
        time.sleep(SETTLE_SECONDS)

        say(f"Sending a gang of {pods} pods...")
        job = manifests.job(pods, manifests.pod_spec({"cpu": "8", "memory": "64Gi", GPU: "1"}))
        cpu, sent = meters.cpu_seconds(pid), time.monotonic()
        api.call("POST", WRAPPERS, manifests.wrapper("big", {"job": job}, timeouts={"start": "0s"}))

        def is_up() -> bool:
            if timeline.states.keys() & {"Failed", "Requeuing"}:
                raise LabError(f"the attempt ended: {api.call('GET', f'{WRAPPERS}/big')['status']['message']}")
            return "Running" in timeline.states and len(timeline.passed[STAGES[-1]]) == pods

        daemons.wait_until(controller.NAME, is_up, PATIENCE_SECONDS)
        stages, admitted = timeline.stages(), timeline.states["Starting"]
        return {
            "seconds_to_admission": round(admitted - sent, 2),
            "seconds_from_admission_to_running": round(timeline.states["Running"] - admitted, 2),
            "stages": stages,
            "longest_lag": max(STAGES, key=lambda stage: stages[stage]["lag_ms_median"]),
            "most_added": max(STAGES, key=lambda stage: stages[stage]["added_seconds"]),
            "pods_on_their_nominated_node": len(timeline.bound.items() & timeline.nominated.items()),
            "controller_cpu_seconds": round(meters.cpu_seconds(pid) - cpu, 2),
            "controller_peak_mib": meters.peak_mib(pid),
            "control_plane_rate_limits": "stock" if stock_rate_limits else f"{control_plane.CLIENT_QPS} a second",
        }
