"""The systems that queue Jobs by replacing kube-scheduler: Volcano, YuniKorn and KAI.

Each gets the same batch Jobs, with its own way to make them a gang. None runs its admission webhooks, and KAI runs only
its scheduler and its binder. That spares them work which a real installation would do.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from muster_lab import manifests
from muster_lab.api import Object
from muster_lab.benchmarks.queueing import Queueing
from muster_lab.control_plane import Cluster
from muster_lab.neighbours import runner, schedulers
from muster_lab.neighbours.recipe import Recipe, core_object

_VOLCANO, _KAI = "scheduling.volcano.sh/v1beta1", "scheduling.run.ai"
_NO_RATE_LIMIT = 5000
_CYCLE = "100ms"  # each ships with 1 s


class Scheduler(Queueing):
    needs_own_network = True
    program = ""

    def __init__(self, release: Path, *, tuned: bool) -> None:
        self.name = f"{self.program}-tuned" if tuned else self.program
        self._tuned = tuned
        self._release = runner.check_release(release, self.recipe([], 0), f"--{self.program}")

    def recipe(self, queues: Sequence[str], cpu: int) -> Recipe:
        raise NotImplementedError

    def start(self, cluster: Cluster, queues: Sequence[str], cpu: int) -> list[str]:
        return runner.start_beside(cluster.space, self.program, self.recipe(queues, cpu), self._release)

    def _with_flags(self, recipe: Recipe, *flags: Sequence[str]) -> Recipe:
        """If it is tuned, each of its commands gets one of these lists."""
        commands = [[*command, *more] for command, more in zip(recipe.commands, flags)]
        return dataclasses.replace(recipe, commands=commands) if self._tuned else recipe


def _mark_pods(job: Object, scheduler: str, labels: Object, annotations: Object) -> Object:
    job["spec"]["template"]["metadata"] = {"labels": labels, "annotations": annotations}
    job["spec"]["template"]["spec"]["schedulerName"] = scheduler
    return job


class Volcano(Scheduler):
    program = "volcano"

    def recipe(self, queues: Sequence[str], cpu: int) -> Recipe:
        spec = {"weight": 1, "capability": {"cpu": str(cpu)}}
        objects = [manifests.resource("Queue", queue, spec, _VOLCANO) for queue in queues]
        limits = [f"--kube-api-qps={_NO_RATE_LIMIT}", f"--kube-api-burst={2 * _NO_RATE_LIMIT}"]
        recipe = dataclasses.replace(schedulers.RECIPES["volcano"], objects=objects)
        return self._with_flags(recipe, [*limits, f"--schedule-period={_CYCLE}"], [*limits, "--worker-threads=100"])

    def submission(self, job: Object, queue: str) -> list[Object]:
        name, pods = job["metadata"]["name"], job["spec"]["parallelism"]
        spec = {"queue": queue, "minMember": pods, "minResources": {"cpu": str(pods)}}
        job = _mark_pods(job, "volcano", {}, {"scheduling.k8s.io/group-name": name})
        return [manifests.resource("PodGroup", name, spec, _VOLCANO), job]


class YuniKorn(Scheduler):
    program = "yunikorn"

    def recipe(self, queues: Sequence[str], cpu: int) -> Recipe:
        leaves = [{"name": queue, "resources": {"max": {"vcore": str(cpu)}}} for queue in queues]
        partition = {"name": "default", "queues": [{"name": "root", "submitacl": "*", "queues": leaves}]}
        settings = {"queues.yaml": json.dumps({"partitions": [partition]})}
        if self._tuned:
            settings |= {"kubernetes.qps": str(_NO_RATE_LIMIT), "kubernetes.burst": str(2 * _NO_RATE_LIMIT)}
            settings |= {"service.schedulingInterval": _CYCLE, "log.level": "WARN", "event.trackingEnabled": "false"}
        objects = [core_object("ConfigMap", "default", "yunikorn-configs", settings)]
        return dataclasses.replace(schedulers.RECIPES["yunikorn"], objects=objects)

    def submission(self, job: Object, queue: str) -> list[Object]:
        labels, pods = {"applicationId": job["metadata"]["name"], "queue": f"root.{queue}"}, job["spec"]["parallelism"]
        groups = json.dumps([{"name": "work", "minMember": pods, "minResource": {"cpu": "1"}}])
        gang = {"yunikorn.apache.org/task-group-name": "work", "yunikorn.apache.org/task-groups": groups}
        # A task group costs a placeholder for each pod, and one pod needs none.
        return [_mark_pods(job, "yunikorn", labels, gang if pods > 1 else {})]


class Kai(Scheduler):
    program = "kai"

    def recipe(self, queues: Sequence[str], cpu: int) -> Recipe:
        def queue(name: str, millicores: int, **more: str) -> Object:
            amounts = {"cpu": millicores, "gpu": -1, "memory": -1}
            resources = {key: {"quota": n, "limit": n, "overQuotaWeight": 1} for key, n in amounts.items()}
            return manifests.resource("Queue", name, {"resources": resources, **more}, f"{_KAI}/v2")

        recipe = Recipe(
            crds=["deployments/kai-scheduler/crds/*.yaml"],
            commands=[["bin/scheduler"], ["bin/binder", "--metrics-bind-address=0", "--health-probe-bind-address=0"]],
            objects=[queue("all", -1), *(queue(name, 1000 * cpu, parentQueue="all") for name in queues)],
        )
        limits = [f"--qps={_NO_RATE_LIMIT}", f"--burst={2 * _NO_RATE_LIMIT}"]
        scheduler = [*limits, f"--schedule-period={_CYCLE}", "--max-consolidation-preemptees=0"]
        return self._with_flags(recipe, scheduler, [*limits, "--max-concurrent-reconciles=100"])

    def submission(self, job: Object, queue: str) -> list[Object]:
        # KAI's own grouper would give a Job a minimum of one pod.
        name, spec = job["metadata"]["name"], {"queue": queue, "minMember": job["spec"]["parallelism"]}
        job = _mark_pods(job, "kai-scheduler", {"kai.scheduler/queue": queue}, {"pod-group-name": name})
        return [manifests.resource("PodGroup", name, spec, f"{_KAI}/v2alpha2"), job]
