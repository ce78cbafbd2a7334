"""The faults of a chaos run that strike nodes. Kubernetes' own controllers deal with a dead node's pods."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from functools import partial

from muster_lab import chaos_work, simulated_nodes
from muster_lab.api import Api, ApiError, Object

# Kubernetes evicts the pods of a dead node after 5 minutes, which would be longer than the run.
API_FLAGS = ("--default-unreachable-toleration-seconds=5", "--default-not-ready-toleration-seconds=5")
CORDON_SECONDS, DEAD_SECONDS = 10, 20


class NodeFaults:
    def __init__(self, api: Api, dice: random.Random) -> None:
        self._api, self._dice = api, dice
        self._added = chaos_work.NODES
        self._repairs: dict[str, tuple[float, Callable[[], object]]] = {}  # by node

    def drain(self) -> None:
        if not (node := self._busy_node()):
            return
        cordon = partial(self._api.text, "PATCH", f"/api/v1/nodes/{node}")
        cordon({"spec": {"unschedulable": True}})
        self._repairs[node] = time.monotonic() + CORDON_SECONDS, partial(cordon, {"spec": {"unschedulable": None}})
        for meta in (pod["metadata"] for pod in self._running(f",spec.nodeName={node}")):
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": meta["name"]}}
            try:
                self._api.text("POST", "/api/v1/namespaces/{namespace}/pods/{name}/eviction".format(**meta), eviction)
            except ApiError as error:
                if error.status not in (404, 409):
                    raise

    def kill(self) -> None:
        """The node never reports again. Later it is deleted, and another takes its place, as in a cloud."""
        if node := self._busy_node():
            simulated_nodes.kill(self._api, node)
            self._repairs[node] = time.monotonic() + DEAD_SECONDS, partial(self._replace, node)

    def repair_if_due(self) -> None:
        for node, (due, repair) in list(self._repairs.items()):
            if due <= time.monotonic():
                del self._repairs[node]
                repair()

    def _replace(self, node: str) -> None:
        self._api.text("DELETE", f"/api/v1/nodes/{node}")
        simulated_nodes.add(self._api, str(self._added), chaos_work.NODE_SIZE)
        self._added += 1

    def _running(self, more: str = "") -> list[Object]:
        return list(self._api.call("GET", f"/api/v1/pods?fieldSelector=status.phase=Running{more}")["items"])

    def _busy_node(self) -> str | None:
        present = {node["metadata"]["name"] for node in self._api.call("GET", "/api/v1/nodes")["items"]}
        busy = sorted({pod["spec"]["nodeName"] for pod in self._running()} & present - self._repairs.keys())
        return self._dice.choice(busy) if busy else None
