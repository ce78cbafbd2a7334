"""The Spark benchmark: a burst of SparkApplications through Muster, or through the operator whose API they have.

Simulated nodes have room for every application. The rate is in driver pods a minute, from the first request until the
last driver pod exists and is past any gate. An operator that has not finished within the time limit is stopped, and its
rate counts until the last driver that it made. No Spark runs in the pods, so there are no executors.

CPU time includes an operator's runs of spark-submit. Peak memory does not.
"""

from __future__ import annotations

import dataclasses
import time
from contextlib import ExitStack
from pathlib import Path

from muster_lab import control_plane, controller, manifests, network, simulated_nodes, spark
from muster_lab.api import Object
from muster_lab.benchmarks.meters import Meter
from muster_lab.benchmarks.progress import Progress
from muster_lab.benchmarks.side_by_side import System
from muster_lab.console import LabError
from muster_lab.control_plane import Cluster
from muster_lab.neighbours import originals, runner
from muster_lab.neighbours.recipe import Recipe
from muster_lab.workspace import workspace

PODS = "/api/v1/namespaces/default/pods"
VERSION, PROGRAM = "4.0.1", "local:///opt/spark/examples/src/main/python/pi.py"
SUBMITTERS = 16
SPECS: dict[str, tuple[str, Object]] = {
    "kubeflow": (
        "sparkoperator.k8s.io/v1beta2",
        {
            "type": "Python",
            "mode": "cluster",
            "sparkVersion": VERSION,
            "image": "spark",
            "mainApplicationFile": PROGRAM,
            "driver": {},
            "executor": {"instances": 1},
        },
    ),
    "apache": (
        "spark.apache.org/v1",
        {
            "runtimeVersions": {"sparkVersion": VERSION},
            "pyFiles": PROGRAM,
            "sparkConf": {"spark.kubernetes.container.image": "spark", "spark.executor.instances": "1"},
        },
    ),
}


class Submitter(System):
    api = ""  # a key of SPECS

    def start(self, cluster: Cluster) -> list[str]:
        """Returns the names of its daemons."""
        raise NotImplementedError


class Muster(Submitter):
    def __init__(self, name: str, binary: Path, api: str, *, policy: bool) -> None:
        self.name, self.api, self._binary, self._policy = f"{name}-for-{api}", api, binary, policy

    def start(self, cluster: Cluster) -> list[str]:
        controller.start(cluster.space.daemons, self._binary, cluster.kubectl, cluster.kubeconfig, policy=self._policy)
        return [controller.NAME]


def _tuned(api: str, recipe: Recipe) -> Recipe:
    if api == "apache":
        no_limit = "-Dspark.kubernetes.operator.reconciler.rateLimiter.maxLoopForPeriod=0"
        return dataclasses.replace(recipe, env={"JAVA_TOOL_OPTIONS": f"{recipe.env['JAVA_TOOL_OPTIONS']} {no_limit}"})
    flags = ["--controller-threads=20", "--kube-api-qps=5000", "--kube-api-burst=10000"]
    flags += ["--workqueue-ratelimiter-bucket-qps=100", "--workqueue-ratelimiter-bucket-size=1000"]
    return dataclasses.replace(recipe, commands=[[*recipe.commands[0], *flags]], webhooks=None)


class Operator(Submitter):
    needs_own_network = True

    def __init__(self, api: str, release: Path, *, tuned: bool) -> None:
        self.name, self.api = f"{api}-tuned" if tuned else api, api
        recipe = dataclasses.replace(originals.RECIPES[f"{api}-spark"], pods=())
        self._recipe = _tuned(api, recipe) if tuned else recipe
        self._release = runner.check_release(release, self._recipe, f"--{api}")

    def install(self) -> None:
        if self._recipe.spark:
            spark.install([self._recipe.spark])

    def start(self, cluster: Cluster) -> list[str]:
        return runner.start_beside(cluster.space, self.api, self._recipe, self._release)


def measure(system: Submitter, count: int, seconds: int) -> Object:
    with workspace() as space, ExitStack() as stack:
        cluster = control_plane.start(space, network.loopback(), fsync=True)
        api = cluster.api
        stack.callback(api.close)
        simulated_nodes.start_kubelet(space.daemons, cluster.kubeconfig)
        for index in range(count // 40 + 1):
            simulated_nodes.add(api, str(index), {"cpu": "128", "memory": "512Gi"})
        own, drivers = system.start(cluster), dict[str, float]()

        def submit(name: str) -> None:
            version, spec = SPECS[system.api]
            application = manifests.resource("SparkApplication", name, spec, version)
            api.text("POST", manifests.path(application, "default"), application)

        def note_drivers() -> None:
            for _, pod in api.watch(PODS):
                if not pod["spec"].get("schedulingGates"):
                    drivers.setdefault(pod["metadata"]["name"], time.monotonic())

        progress = Progress(space.daemons, own)
        progress.in_background(note_drivers)
        submit("probe")
        progress.wait(drivers, 1)

        meter, began = Meter(cluster, own), time.monotonic()
        progress.for_each(count, SUBMITTERS, lambda index: submit(f"app-{index}"))
        progress.wait(drivers, 1 + count, began + seconds)
        if not (times := list(drivers.values())[1:]):
            raise LabError(f"{system.name} made no driver within {seconds} s")
        rate = 60 * len(times) / (max(times) - began)
        return {"rate": round(rate, 1), "drivers": len(times), **meter.read(len(times))}
