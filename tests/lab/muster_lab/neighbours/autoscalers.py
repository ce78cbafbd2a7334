"""The node autoscalers, with their KWOK providers.

Each has one pool that starts empty. Its nodes have room for 4 CPUs, and the label `pool: grows`. It shrinks
within seconds.
"""

from __future__ import annotations

import json

from muster_lab import simulated_nodes
from muster_lab.neighbours.recipe import KUBECONFIG, Recipe, core_object

_POOL = {"pool": "grows"}
# Both autoscalers count on 100m of a new node for the system.
_SIZE = {"cpu": "4100m", "memory": "16Gi", "pods": "110"}
_MOST_NODES = 8

_NODE = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {
        "name": "template",
        # The provider names its nodes after their group.
        "labels": {**_POOL, "group": f"{simulated_nodes.PREFIX}pool", "kubernetes.io/os": "linux"},
        "annotations": {"kwok.x-k8s.io/node": "fake", "cluster-autoscaler.kwok.nodegroup/max-count": str(_MOST_NODES)},
    },
    "status": {"capacity": _SIZE, "allocatable": _SIZE, "conditions": [{"type": "Ready", "status": "True"}]},
}
_PROVIDER = {
    "apiVersion": "v1alpha1",
    "readNodesFrom": "configmap",
    "nodegroups": {"fromNodeLabelKey": "group"},
    "nodes": {"skipTaint": True},
    "configmap": {"name": "kwok-provider-templates"},
}
_TEMPLATES = {"apiVersion": "v1", "kind": "List", "items": [_NODE]}

_OFFERING = {
    "Price": 1,
    "Available": True,
    "Requirements": [
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
        {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a"]},
    ],
}
_INSTANCE_TYPE = {
    "name": "four",
    "architecture": "amd64",
    "operatingSystems": ["linux"],
    "offerings": [_OFFERING],
    "resources": _SIZE,
}
_NODE_CLASS = {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}}
_NODE_POOL = {
    "apiVersion": "karpenter.sh/v1",
    "kind": "NodePool",
    "metadata": {"name": "grows"},
    "spec": {
        "template": {
            "metadata": {"labels": _POOL},
            "spec": {
                "requirements": [],
                "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
            },
        },
        "limits": {"nodes": _MOST_NODES},
        "disruption": {"consolidateAfter": "5s", "budgets": [{"nodes": "100%"}]},
    },
}

RECIPES = {
    "cluster-autoscaler": Recipe(
        crds=["cluster-autoscaler/apis/config/crd/*.yaml"],
        commands=[
            [
                "bin/cluster-autoscaler",
                "--cloud-provider=kwok",
                f"--kubeconfig={KUBECONFIG}",
                "--leader-elect=false",
                "--enable-provisioning-requests",
                "--scan-interval=1s",
                "--scale-down-delay-after-add=5s",
                "--scale-down-unneeded-time=5s",
                "--unremovable-node-recheck-timeout=2s",
                "--v=2",
            ]
        ],
        env={"KWOK_PROVIDER_MODE": "local", "POD_NAMESPACE": "default"},
        objects=[
            core_object("ConfigMap", "default", "kwok-provider-config", {"config": json.dumps(_PROVIDER)}),
            core_object("ConfigMap", "default", "kwok-provider-templates", {"templates": json.dumps(_TEMPLATES)}),
        ],
    ),
    "karpenter": Recipe(
        crds=["kwok/charts/crds/*.yaml"],
        commands=[["bin/karpenter", "--disable-leader-election", "--instance-types-file-path=/tmp/types.json"]],
        files={"types.json": [_INSTANCE_TYPE]},
        objects=[_NODE_CLASS, _NODE_POOL],
    ),
}
