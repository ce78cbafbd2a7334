"""The queues, quota and mixed work of the chaos run. No I/O."""

from __future__ import annotations

import random
from collections.abc import Callable

from muster_lab import manifests
from muster_lab.api import Object
from muster_lab.simulated_pod import STOP_SECONDS

QUEUE, EXPECTED = "muster.dev/queue", "lab.muster.dev/expected"
GROUP, GROUP_SIZE = "muster.dev/group", "muster.dev/group-size"
WORK = "lab.muster.dev/work"  # the annotation that names the plain work that an object or a pod is a part of
NAMESPACES = ("one", "two", "rationed")
NODES, NODE_SIZE = 16, {"cpu": "8", "memory": "64Gi"}
RETRIES = 1
_MOST_LOSSES = 20  # for work whose own rules count a pod that went with its node as a failure
QUOTA = manifests.resource("ResourceQuota", "cpu", {"hard": {"requests.cpu": "24"}}, "v1")  # of the last namespace

_PREEMPTING = {"preemption": {"lowerPriority": True}}
QUEUES: dict[str, Object] = {
    "root.research": {"max": {"cpu": "56"}},
    "root.research.vision": {"guaranteed": {"cpu": "24"}, "max": {"cpu": "40"}},
    "root.research.speech": {"guaranteed": {"cpu": "24"}, "max": {"cpu": "40"}},
    "root.urgent": {"max": {"cpu": "24"}, **_PREEMPTING},
    "root.strict": {"max": {"cpu": "24"}, "policy": {"name": "Strict"}},
    "root.few": {"max": {"cpu": "32"}, "maxRunning": 10},
}
_LEAVES = [name for name in QUEUES if name != "root.research"]
_SLOW_TO_STOP = {"annotations": {STOP_SECONDS: "3"}}
_GATE = {"schedulingGates": [{"name": "muster.dev/admission"}]}
_MASTER = "local[1]"
_SPARK_CONF = {"spark.kubernetes.driver.master": _MASTER, "spark.kubernetes.container.image": "spark"}
_PROGRAM = "local:///opt/spark/examples/src/main/python/pi.py"


def _pod_spec(dice: random.Random, code: int = 0) -> Object:
    return manifests.pod_spec({"cpu": dice.choice(["500m", "1", "2"])}, f"sleep {dice.randint(1, 4)}; exit {code}")


def _pod(dice: random.Random, code: int = 0) -> Object:
    return {"apiVersion": "v1", "kind": "Pod", "metadata": _SLOW_TO_STOP, "spec": _pod_spec(dice, code)}


def _job(dice: random.Random, code: int = 0) -> Object:
    job = manifests.job(dice.randint(1, 3), _pod_spec(dice, code), backoffLimit=0)
    job["spec"]["template"]["metadata"] = _SLOW_TO_STOP
    return job


def _single_job(name: str, dice: random.Random) -> Object:
    return manifests.wrapper(name, {"job": _job(dice)})


def _pods(name: str, dice: random.Random) -> Object:
    return manifests.wrapper(name, {f"pod{index}": _pod(dice) for index in range(dice.randint(1, 3))})


def _served(name: str, dice: random.Random) -> Object:
    items = {"service": manifests.service(), "job": _job(dice)}
    return manifests.wrapper(name, items, retain={"policy": dice.choice(["Always", "Never"])})


def _pipeline(name: str, dice: random.Random) -> Object:
    wrapper = manifests.wrapper(name, {"fetch": _pod(dice), "compute": _job(dice), "report": _pod(dice)})
    items = wrapper["spec"]["items"]
    for earlier, later in zip(items, items[1:]):
        later["after"] = [earlier["name"]]
    return wrapper


def _failing(name: str, dice: random.Random) -> Object:
    items = {"service": manifests.service(), "task": dice.choice([_job, _pod])(dice, 1)}
    return manifests.wrapper(
        name, items, restart={"policy": "OnFailure", "limit": RETRIES, "backoff": {"initial": "1s"}}
    )


def _mcad(name: str, dice: random.Random) -> Object:
    jobs = [{**_job(dice), "metadata": {"name": f"{name}-{index}"}} for index in range(dice.randint(1, 2))]
    items = [{"replicas": 1, "completionstatus": "Complete", "generictemplate": job} for job in jobs]
    spec = {"resources": {"GenericItems": items}, "schedulingSpec": {"minAvailable": 1}}
    return manifests.resource("AppWrapper", name, spec, "mcad.ibm.com/v1beta1")


def _codeflare(name: str, dice: random.Random) -> Object:
    spec = {"components": [{"template": {**_job(dice), "metadata": {"name": name}}}]}
    app_wrapper = manifests.resource("AppWrapper", name, spec, "workload.codeflare.dev/v1beta2")
    periods = ("failureGracePeriodDuration", "retryPausePeriodDuration")
    _mark(app_wrapper, {}, {f"workload.codeflare.dev.appwrapper/{period}": "1s" for period in periods})
    return app_wrapper


def _yunikorn(name: str, dice: random.Random) -> Object:
    spec = {"taskGroups": [{"name": "workers", "minMember": dice.randint(1, 3), "minResource": {"cpu": "1"}}]}
    return manifests.resource("Application", name, spec, "yunikorn.apache.org/v1alpha1")


def _job_for(application: Object) -> Object:
    """A YuniKorn Application only books room. The user's own Job makes its pods, and replaces those that it loses."""
    meta, pods = application["metadata"], application["spec"]["taskGroups"][0]["minMember"]
    job = manifests.job(pods, manifests.pod_spec({"cpu": "1"}, "sleep 2") | _GATE, backoffLimit=_MOST_LOSSES)
    job["spec"]["template"]["metadata"] = {
        "labels": {"yunikorn.apache.org/app-id": f"{meta['namespace']}-{meta['name']}"},
        "annotations": {"yunikorn.apache.org/task-group-name": "workers"},
    }
    return {**job, "metadata": {"namespace": meta["namespace"], "name": meta["name"]}}


def _kubeflow(name: str, dice: random.Random) -> Object:
    spec: Object = {"type": "Python", "sparkVersion": "4.0.1", "mainApplicationFile": _PROGRAM, "image": "spark"}
    spec |= {"arguments": ["sleep", str(dice.randint(1, 4))], "driver": {"kubernetesMaster": _MASTER}, "executor": {}}
    spec["restartPolicy"] = {"type": "OnFailure", "onFailureRetries": _MOST_LOSSES, "onFailureRetryInterval": 1}
    return manifests.resource("SparkApplication", name, spec, "sparkoperator.k8s.io/v1beta2")


def _apache(name: str, dice: random.Random) -> Object:
    spec: Object = {"runtimeVersions": {"sparkVersion": "4.0.1"}, "pyFiles": _PROGRAM, "sparkConf": _SPARK_CONF}
    spec["driverArgs"] = ["sleep", str(dice.randint(1, 4))]
    restarts = {"restartPolicy": "OnFailure", "maxRestartAttempts": _MOST_LOSSES, "restartBackoffMillis": 1000}
    spec["applicationTolerations"] = {"restartConfig": restarts}
    return manifests.resource("SparkApplication", name, spec, "spark.apache.org/v1")


_MIX: list[Callable[[str, random.Random], Object]] = [
    *[_single_job] * 3,
    *(_pods, _served, _pipeline, _failing, _mcad, _codeflare, _yunikorn, _kubeflow, _apache),
]


def _labelled_job(name: str, dice: random.Random, code: int = 0) -> Object:
    job = {**_job(dice, code), "metadata": {"name": name}}
    job["spec"]["backoffLimit"] = 0 if code else _MOST_LOSSES
    job["spec"]["template"]["metadata"] = {"annotations": {**_SLOW_TO_STOP["annotations"], WORK: name}}
    return job


def _gated_pod(name: str, dice: random.Random) -> Object:
    pod = _pod(dice)
    return {**pod, "metadata": {**pod["metadata"], "name": name}, "spec": pod["spec"] | _GATE}


def _suspended_job(name: str, dice: random.Random, code: int = 0) -> list[Object]:
    job = _labelled_job(name, dice, code)
    job["spec"]["suspend"] = True
    return [job]


def _failing_job(name: str, dice: random.Random) -> list[Object]:
    return _suspended_job(name, dice, 1)


def _gated_job(name: str, dice: random.Random) -> list[Object]:
    job = _labelled_job(name, dice)
    job["spec"]["template"]["spec"] |= _GATE
    return [job]


def _lone_pod(name: str, dice: random.Random) -> list[Object]:
    return [_gated_pod(name, dice)]


def _gang(name: str, dice: random.Random) -> list[Object]:
    pods = [_gated_pod(f"{name}-{index}", dice) for index in range(dice.randint(2, 3))]
    for pod in pods:
        _mark(pod, {GROUP: name}, {GROUP_SIZE: str(len(pods))})
    return pods


_PLAIN_MIX: list[Callable[[str, random.Random], list[Object]]] = [
    *[_suspended_job] * 2,
    *(_failing_job, _gated_job, _lone_pod, _gang),
]


def _mark(manifest: Object, labels: Object, annotations: Object) -> None:
    meta = manifest["metadata"]
    meta["labels"], meta["annotations"] = meta.get("labels", {}) | labels, meta.get("annotations", {}) | annotations


def work(count: int, dice: random.Random) -> list[list[Object]]:
    """The objects of each piece of work. Each has its queue in a label, and its expected end in an annotation."""
    made = []
    for index in range(count):
        turn = index % (len(_MIX) + len(_PLAIN_MIX))
        make = [*_MIX, *_PLAIN_MIX][turn]
        name = f"{make.__name__.strip('_').replace('_', '-')}-{index}"
        annotations = {EXPECTED: "Failed" if make in (_failing, _failing_job) else "Completed"}
        if turn < len(_MIX):
            objects = [_MIX[turn](name, dice)]
        else:
            objects, annotations[WORK] = _PLAIN_MIX[turn - len(_MIX)](name, dice), name
        # Pods that wait at the gate would use up the ResourceQuota, which nothing but their owner can mend.
        namespace = dice.choice(NAMESPACES[:-1] if make in (_gated_job, _lone_pod, _gang, _yunikorn) else NAMESPACES)
        labels = {QUEUE: dice.choice(_LEAVES), "muster.dev/priority": dice.choice(["0", "0", "5", "10"])}
        for each in objects:
            each["metadata"]["namespace"] = namespace
            _mark(each, labels, annotations)
        made.append([*objects, _job_for(objects[0])] if make is _yunikorn else objects)
    return made
