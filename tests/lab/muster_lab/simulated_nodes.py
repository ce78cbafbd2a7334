"""Registers nodes that have no machine behind them, and starts the process that plays their kubelets."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path

from muster_lab.api import Api, ApiError, Object, timestamp
from muster_lab.processes import Daemons, module

PREFIX = "hollow-"
# Karpenter's provider has a prefix of its own.
PREFIXES = (PREFIX, "kwok-")
DEAD = "lab.muster.dev/dead"  # as a node's annotation, it stops that node's kubelet


def start_kubelet(daemons: Daemons, kubeconfig: Path) -> None:
    daemons.start("simulated-kubelet", module("simulated_kubelet", kubeconfig))


def _ready() -> Object:
    return {"type": "Ready", "status": "True", "lastHeartbeatTime": timestamp(), "lastTransitionTime": timestamp()}


def add(api: Api, suffix: str, resources: Mapping[str, str]) -> None:
    name, size = PREFIX + suffix, {"pods": "110", **resources}
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    status = {"capacity": size, "allocatable": size, "conditions": [_ready()]}
    api.call("POST", "/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "status": status})
    # Admission gives every new node the not-ready taint.
    api.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}})


def kill(api: Api, name: str) -> None:
    """Also reports what the node controller would, which here does not wait for heartbeats."""
    api.call("PATCH", f"/api/v1/nodes/{name}", {"metadata": {"annotations": {DEAD: "true"}}})
    silent = {**_ready(), "status": "Unknown", "reason": "NodeStatusUnknown"}
    api.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": {"conditions": [silent]}})


def ready_new_nodes(kubeconfig: Path) -> None:
    """Reports each node that an autoscaler adds as Ready, for ever."""
    api = Api(kubeconfig)
    for event, node in api.watch("/api/v1/nodes"):
        name = node["metadata"]["name"]
        if event == "ADDED" and name.startswith(PREFIXES):
            with contextlib.suppress(ApiError):  # it has been removed again
                api.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": {"conditions": [_ready()]}})
