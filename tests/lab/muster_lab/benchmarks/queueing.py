"""The systems that queue Jobs and leave their pods to kube-scheduler: none at all, Muster and Kueue."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from muster_lab import controller, kueue, manifests
from muster_lab.api import Object
from muster_lab.benchmarks.side_by_side import System
from muster_lab.control_plane import Cluster

JOBS = "/apis/batch/v1/namespaces/default/jobs"
_KUEUE = "kueue.x-k8s.io/v1beta2"


class Queueing(System):
    """By itself this is the baseline: bare Jobs, and no queue."""

    name = "bare"
    results, finished = JOBS, "Complete"  # what to watch, and for which condition

    def start(self, cluster: Cluster, queues: Sequence[str], cpu: int) -> list[str]:
        """Returns the names of its daemons. Each of the queues has room for `cpu`."""
        return []

    def submission(self, job: Object, queue: str) -> list[Object]:
        """What a user creates to run this Job as a gang."""
        return [job]


class Muster(Queueing):
    """Each Job is the item of a Wrapper."""

    results, finished = f"/apis/{manifests.MUSTER}/namespaces/default/wrappers", "Completed"

    def __init__(self, name: str, binary: Path, *, policy: bool) -> None:
        self.name, self._binary, self._policy = name, binary, policy

    def start(self, cluster: Cluster, queues: Sequence[str], cpu: int) -> list[str]:
        controller.start(cluster.space.daemons, self._binary, cluster.kubectl, cluster.kubeconfig, policy=self._policy)
        for queue in queues:
            body = manifests.resource("Queue", f"root.{queue}", {"max": {"cpu": str(cpu)}})
            cluster.api.call("POST", manifests.QUEUES, body)
        return [controller.NAME]

    def submission(self, job: Object, queue: str) -> list[Object]:
        return [manifests.wrapper(job["metadata"]["name"], {"job": job}, queue=f"root.{queue}")]


class MusterByLabel(Muster):
    """Each Job is labelled and suspended, exactly as for Kueue."""

    def submission(self, job: Object, queue: str) -> list[Object]:
        job["metadata"]["labels"]["muster.dev/queue"] = f"root.{queue}"
        job["spec"]["suspend"] = True
        return [job]


class Kueue(Queueing):
    """With its webhooks, and only its integration for Jobs."""

    results, finished = f"/apis/{_KUEUE}/namespaces/default/workloads", "Finished"

    def __init__(self, release: Path, *, tuned: bool) -> None:
        self.name = "kueue-tuned" if tuned else "kueue"
        self._binary, self._config, self._tuned = release / "bin/manager", release / "config", tuned
        kueue.check_paths(self._binary, self._config)

    def start(self, cluster: Cluster, queues: Sequence[str], cpu: int) -> list[str]:
        def create(path: str, kind: str, name: str, spec: Object) -> None:
            cluster.api.call("POST", f"/apis/{_KUEUE}/{path}", manifests.resource(kind, name, spec, _KUEUE))

        space = cluster.space
        kueue.start(space.daemons, space.state, self._binary, self._config, [kueue.JOBS], tuned=self._tuned)
        create("resourceflavors", "ResourceFlavor", "any", {})
        flavor = {"name": "any", "resources": [{"name": "cpu", "nominalQuota": cpu}]}
        groups = [{"coveredResources": ["cpu"], "flavors": [flavor]}]
        for queue in queues:
            create("clusterqueues", "ClusterQueue", queue, {"namespaceSelector": {}, "resourceGroups": groups})
            create("namespaces/default/localqueues", "LocalQueue", queue, {"clusterQueue": queue})
        return [kueue.NAME]

    def submission(self, job: Object, queue: str) -> list[Object]:
        job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = queue
        job["spec"]["suspend"] = True
        return [job]
