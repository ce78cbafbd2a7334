"""Fills an API server with the nodes, running pods, queues and waiting wrappers of the scale benchmark."""

from __future__ import annotations

import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from muster_lab import manifests, simulated_nodes, simulated_pod
from muster_lab.api import Api, Object, timestamp
from muster_lab.console import LabError, say

PROBE_QUEUE = "root.probe"
_GPU, _GPUS, _NAMESPACES, _THREADS = "nvidia.com/gpu", 8, 10, 8
_NODE = {"cpu": "96", "memory": "768Gi", _GPU: str(_GPUS)}
_FULL_CPU, _MOST_PODS = 16, 32


@dataclass(frozen=True)
class Sizes:
    wrappers: int
    nodes: int
    pods: int
    queues: int

    def __post_init__(self) -> None:
        if not self.nodes <= self.pods <= _MOST_PODS * self.nodes:
            raise LabError(f"there must be 1 to {_MOST_PODS} pods for each node")
        if self.nodes < max(self.queues, 16):
            raise LabError("there must be at least 16 nodes, and one for each queue")


def _queue(index: int) -> str:
    return f"root.org{index // 10}.team{index}"


def _is_full(queue: int) -> bool:
    return queue % 2 == 0


def _add_pod(api: Api, sizes: Sizes, index: int) -> None:
    """The pods of a node share all of its GPUs between them."""
    rank, node = divmod(index, sizes.nodes)
    gpus = len(range(rank, _GPUS, len(range(node, sizes.pods, sizes.nodes))))
    spec = manifests.pod_spec({"cpu": "2", "memory": "8Gi", **({_GPU: str(gpus)} if gpus else {})}, "serve")
    meta = {"name": f"pod-{index}", "labels": {"app": f"service-{index % 200}"}}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}
    spec["nodeName"] = f"{simulated_nodes.PREFIX}{node}"
    path, now = manifests.path(pod, f"team-{index % _NAMESPACES}"), timestamp()
    created = api.call("POST", path, pod)
    status = simulated_pod.status(created, simulated_pod.Stage(simulated_pod.Activity.RUNNING), now, now)
    api.text("PATCH", f"{path}/{meta['name']}/status", {"status": status})


def _holder(queue: int) -> Object:
    """The gang that fills its queue. No Job controller runs, so it has no start timeout."""
    job = manifests.job(_FULL_CPU // 2, manifests.pod_spec({"cpu": "2"}))
    return manifests.wrapper(
        f"holder-{queue}", {"job": job}, queue=_queue(queue), priority=100, timeouts={"start": "0s"}
    )


def _waiting(index: int, queue: int) -> Object:
    dice = random.Random(index)
    if _is_full(queue):
        pods, requests = dice.choice([1, 2, 4, 8]), {"cpu": dice.choice(["500m", "1", "2"])}
    else:
        pods, requests = dice.choice([1, 2, 4, 16]), {"cpu": "4", _GPU: dice.choice(["1", "4", "8"])}
    spec = manifests.pod_spec({**requests, "memory": dice.choice(["4Gi", "16Gi"])}, f"python train.py --run {index}")
    settings = {"DATA": f"/data/shard-{index % 64}", "EPOCHS": str(dice.randint(1, 90)), "SEED": str(index)}
    spec["containers"][0]["env"] = [{"name": name, "value": value} for name, value in settings.items()]
    items = {"workers": manifests.job(pods, spec), **({"rendezvous": manifests.service()} if pods > 4 else {})}
    more = {"priority": dice.choice([0, 0, 5, 10]), "timeouts": dice.choice([{}, {"run": "1h"}, {"run": "8h"}])}
    return manifests.wrapper(f"work-{index}", items, queue=_queue(queue), **more)


def _namespace(queue: int) -> str:
    return f"team-{queue // 2 % _NAMESPACES}"


def one_that_waits(sizes: Sizes) -> tuple[str, str]:
    """The namespace and the name of a wrapper in the middle of its queue, which waits for GPUs."""
    index = sizes.wrappers // 2 // sizes.queues * sizes.queues + 1
    return _namespace(index % sizes.queues), f"work-{index}"


def fill(api: Api, sizes: Sizes) -> None:
    def create_all(what: str, count: int, create: Callable[[int], None]) -> None:
        say(f"Creating {count} {what}...")
        pool = ThreadPoolExecutor(_THREADS)
        try:
            list(pool.map(create, range(count)))
        finally:
            pool.shutdown(cancel_futures=True)

    def add_namespace(index: int) -> None:
        api.text("POST", "/api/v1/namespaces", {"metadata": {"name": f"team-{index}"}})
        api.text("POST", f"/api/v1/namespaces/team-{index}/serviceaccounts", {"metadata": {"name": "default"}})

    def submit(wrapper: Object, queue: int) -> None:
        api.text("POST", manifests.path(wrapper, _namespace(queue)), wrapper)

    def add_queue(index: int) -> None:
        most = {"cpu": str(_FULL_CPU)} if _is_full(index) else {_GPU: "512"}
        api.text("POST", manifests.QUEUES, manifests.resource("Queue", _queue(index), {"max": most}))
        if _is_full(index):
            submit(_holder(index), index)

    def add_wrapper(index: int) -> None:
        submit(_waiting(index, index % sizes.queues), index % sizes.queues)

    create_all("namespaces", _NAMESPACES, add_namespace)
    create_all("nodes", sizes.nodes, lambda index: simulated_nodes.add(api, str(index), _NODE))
    create_all("pods", sizes.pods, lambda index: _add_pod(api, sizes, index))
    create_all("queues", sizes.queues, add_queue)
    api.text("POST", manifests.QUEUES, manifests.resource("Queue", PROBE_QUEUE, {}))
    create_all("wrappers", sizes.wrappers, add_wrapper)
