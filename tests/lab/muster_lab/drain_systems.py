"""What the queue benchmark can measure: how each system is started, is given a Job, and says that it has finished."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from muster_lab import controller, kueue, manifests
from muster_lab.api import Object
from muster_lab.control_plane import Cluster

JOBS = "/apis/batch/v1/namespaces/default/jobs"
_KUEUE = "kueue.x-k8s.io/v1beta2"


class System:
    """By itself this is the floor: bare Jobs, and no controller."""

    name = "floor"
    daemon = "apiserver"  # whose log explains a stall
    results, finished = JOBS, "Complete"  # what to watch, and for which condition

    def start(self, cluster: Cluster, queues: Sequence[str], cpu: int) -> int | None:
        """Returns the controller's process id. Each of the queues has room for `cpu`."""
        return None

    def submission(self, job: Object, queue: str) -> Object:
        return job


class Muster(System):
    daemon = controller.NAME
    results, finished = f"/apis/{manifests.MUSTER}/namespaces/default/wrappers", "Completed"

    def __init__(self, binary: Path, *, policy: bool) -> None:
        self.name = "muster" if policy else "muster, no policy"
        self._binary, self._policy = binary, policy

    def start(self, cluster: Cluster, queues: Sequence[str], cpu: int) -> int:
        daemons = cluster.space.daemons
        pid = controller.start(daemons, self._binary, cluster.kubectl, cluster.kubeconfig, policy=self._policy)
        for queue in queues:
            body = manifests.resource("Queue", f"root.{queue}", {"max": {"cpu": str(cpu)}})
            cluster.api.call("POST", manifests.QUEUES, body)
        return pid

    def submission(self, job: Object, queue: str) -> Object:
        return manifests.wrapper(job["metadata"]["name"], {"job": job}, queue=f"root.{queue}")


class Kueue(System):
    daemon = kueue.NAME
    results, finished = f"/apis/{_KUEUE}/namespaces/default/workloads", "Finished"

    def __init__(self, binary: Path, config: Path, *, rate_limits: bool) -> None:
        kueue.check_paths(binary, config)
        self.name = "kueue" if rate_limits else "kueue, no rate limits"
        self._binary, self._config, self._rate_limits = binary, config, rate_limits

    def start(self, cluster: Cluster, queues: Sequence[str], cpu: int) -> int:
        def create(path: str, kind: str, name: str, spec: Object) -> None:
            cluster.api.call("POST", f"/apis/{_KUEUE}/{path}", manifests.resource(kind, name, spec, _KUEUE))

        space, limits = cluster.space, self._rate_limits
        pid = kueue.start(space.daemons, space.state, self._binary, self._config, [kueue.JOBS], rate_limits=limits)
        create("resourceflavors", "ResourceFlavor", "any", {})
        flavor = {"name": "any", "resources": [{"name": "cpu", "nominalQuota": cpu}]}
        groups = [{"coveredResources": ["cpu"], "flavors": [flavor]}]
        for queue in queues:
            create("clusterqueues", "ClusterQueue", queue, {"namespaceSelector": {}, "resourceGroups": groups})
            create("namespaces/default/localqueues", "LocalQueue", queue, {"clusterQueue": queue})
        return pid

    def submission(self, job: Object, queue: str) -> Object:
        job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = queue
        job["spec"]["suspend"] = True
        return job
