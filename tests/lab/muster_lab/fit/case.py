"""One small cluster and one gang. Its names and label values are its own, so many cases share a control plane."""

from __future__ import annotations

import random
from dataclasses import dataclass, field

from muster_lab import manifests, simulated_nodes
from muster_lab.api import Object, timestamp

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
WRAPPER = "gang"
_CASE = "lab.example/case"


@dataclass
class Group:
    name: str
    count: int
    labels: dict[str, str]
    spec: Object


@dataclass
class Case:
    seed: int
    dice: random.Random
    features: list[str] = field(default_factory=list)
    nodes: list[Object] = field(default_factory=list)
    objects: list[Object] = field(default_factory=list)  # created in order, after the nodes
    others: list[Object] = field(default_factory=list)  # pods that are on the nodes before the gang comes
    stopping: list[Object] = field(default_factory=list)  # those of them that are deleted, and stay Terminating
    groups: list[Group] = field(default_factory=list)

    @property
    def name(self) -> str:
        """Also the gang's namespace."""
        return f"c{self.seed}"

    @property
    def neighbour(self) -> str:
        """A second namespace."""
        return f"{self.name}-next"

    @property
    def size(self) -> int:
        return sum(group.count for group in self.groups)

    def key(self, name: str) -> str:
        """A label key that no other case's nodes have, for rules that look beyond a pod's node selector."""
        return f"{self.name}.lab.example/{name}"

    def chance(self, probability: float) -> bool:
        return self.dice.random() < probability

    def values(self, key: str) -> list[str]:
        return sorted({labels[key] for labels in (node["metadata"]["labels"] for node in self.nodes) if key in labels})

    def some_groups(self) -> list[Group]:
        return self.dice.sample(self.groups, self.dice.randint(1, len(self.groups)))

    def add(self, version: str, kind: str, name: str, namespace: str = "", **body: object) -> Object:
        meta = {"name": name, **({"namespace": namespace} if namespace else {})}
        self.objects.append({"apiVersion": version, "kind": kind, "metadata": meta, **body})
        return self.objects[-1]

    def add_group(self, name: str, count: int) -> None:
        spec = manifests.pod_spec({"cpu": self.dice.choice(["1", "1", "2"])})
        spec["nodeSelector"] = {_CASE: self.name, **({self.key("pool"): "a"} if self.chance(0.2) else {})}
        self.groups.append(Group(name, count, {"app": self.name, "role": name, "version": "new"}, spec))

    def add_other(self, node: Object | None = None, namespace: str = "", **labels: str) -> Object:
        """A pod of someone else's, which is on a node already."""
        spec = manifests.pod_spec({})
        spec["nodeName"] = (node or self.dice.choice(self.nodes))["metadata"]["name"]
        spec["tolerations"] = [{"operator": "Exists"}]
        meta = {"name": f"other-{len(self.others)}", "namespace": namespace or self.name, "labels": labels}
        self.others.append({"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec})
        return self.others[-1]

    def wrapper(self) -> Object:
        items = {}
        for group in self.groups:
            items[group.name] = manifests.job(group.count, group.spec)
            items[group.name]["metadata"] = {"name": group.name}
            items[group.name]["spec"]["template"]["metadata"] = {"labels": group.labels}
        # No kubelet starts the pods.
        wrapper = manifests.wrapper(WRAPPER, items, queue=f"root.{self.name}", timeouts={"start": "0s"})
        wrapper["metadata"]["namespace"] = self.name
        return wrapper

    def direct_pods(self) -> list[Object]:
        """The gang's pods, as its Jobs would make them without Muster."""
        pods = []
        for group in self.groups:
            labels = {**group.labels, "batch.kubernetes.io/job-name": group.name}
            for index in range(group.count):
                meta = {"name": f"direct-{group.name}-{index}", "namespace": self.name, "labels": labels}
                pods.append({"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": group.spec})
        return pods


def _node(case: Case, index: int, zones: int) -> Object:
    name, zone = f"{simulated_nodes.PREFIX}{case.name}-{index}", f"{case.name}-z{case.dice.randrange(zones)}"
    labels = {_CASE: case.name, HOST: name, ZONE: zone, case.key("host"): name, case.key("zone"): zone}
    labels[case.key("pool")] = case.dice.choice("aab")
    if case.chance(0.9):
        labels[case.key("rack")] = f"{zone}-r{case.dice.randrange(2)}"
    size, now = {"cpu": str(case.dice.choice([2, 3, 4, 6])), "pods": "110"}, timestamp()
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": now, "lastTransitionTime": now}
    status = {"capacity": size, "allocatable": size, "conditions": [ready]}
    meta = {"name": name, "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": meta, "spec": {}, "status": status}


def plain(seed: int) -> Case:
    """Two to five nodes, some of them partly or wholly used, and a gang that asks only for CPUs."""
    case = Case(seed, random.Random(seed))
    dice = case.dice
    zones = dice.randint(1, 3)
    case.nodes = [_node(case, index, zones) for index in range(dice.randint(2, 5))]
    for namespace in (case.name, case.neighbour):
        case.add("v1", "Namespace", namespace)["metadata"]["labels"] = {"team": namespace}
        case.add("v1", "ServiceAccount", "default", namespace)
    case.add(manifests.MUSTER, "Queue", f"root.{case.name}", spec={})
    for node in case.nodes:
        if case.chance(0.35):
            cpus = int(node["status"]["allocatable"]["cpu"])
            requests = {"cpu": str(dice.choice([1, cpus - 1, cpus]))}
            case.add_other(node)["spec"]["containers"][0]["resources"] = {"requests": requests}
    counts = dice.choice([[1], [1], [1], [1], [1], [2], [3], [4], [1, 1], [1, 2], [2, 2]])
    for name, count in zip("ab", counts):
        case.add_group(name, count)
    return case
