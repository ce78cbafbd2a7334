"""What a pod does on a simulated node, as a list of statuses. docs/development/local-cluster.md has the rules."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from enum import Enum, auto

from muster_lab.api import Object

STOP_SECONDS = "lab.muster.dev/stop-seconds"
_TERMINATED, _KILLED = 143, 137


class Activity(Enum):
    STARTING = auto()
    UNPULLABLE = auto()
    RUNNING = auto()
    ENDED = auto()


@dataclass(frozen=True)
class Stage:
    activity: Activity
    seconds: float = math.inf
    init: int | None = None  # the init container that the pod is held at
    code: int = 0


def stages(pod: Object) -> list[Stage]:
    """The pod's life if nobody deletes it. The last stage has no end."""
    life: list[Stage] = []
    for index, container in enumerate(pod["spec"].get("initContainers", [])):
        if _unpullable(container):
            return [*life, Stage(Activity.UNPULLABLE, init=index)]
        if not _sidecar(container) and (seconds := _sleep(container)):
            life.append(Stage(Activity.STARTING, seconds, init=index))
    containers = pod["spec"]["containers"]
    if any(map(_unpullable, containers)):
        return [*life, Stage(Activity.UNPULLABLE)]
    command = _command(containers[0])
    code = re.search(r"\bexit (\d+)", command)
    end = Stage(Activity.ENDED, code=int(code[1]) % 256 if code else 0)
    if (seconds := _sleep(containers[0])) is not None:
        return [*life, Stage(Activity.RUNNING, seconds), end]
    if code and not re.search(r"\bsleep\b", command):
        return [*life, end]
    return [*life, Stage(Activity.RUNNING)]


def stopping(pod: Object) -> tuple[float, Stage]:
    """How long a deleted pod takes to stop, and how it ends."""
    value = pod["metadata"].get("annotations", {}).get(STOP_SECONDS, "")
    if value == "never":
        return math.inf, Stage(Activity.ENDED, code=_KILLED)
    wanted = float(value) if re.fullmatch(r"\d+(\.\d+)?", value) else 0.0
    grace = pod["metadata"].get("deletionGracePeriodSeconds", 0)
    return min(wanted, grace), Stage(Activity.ENDED, code=_KILLED if wanted > grace else _TERMINATED)


def status(pod: Object, stage: Stage, started: str, now: str) -> Object:
    """A strategic merge patch of the pod's status, which leaves other writers' conditions alone."""
    ready, ended = stage.activity is Activity.RUNNING, stage.activity is Activity.ENDED
    truths = {"PodScheduled": True, "Initialized": stage.init is None, "ContainersReady": ready, "Ready": ready}
    current = {c["type"]: c["status"] for c in pod["status"].get("conditions", [])}
    conditions = [
        {"type": kind, "status": str(truth)} | ({} if current.get(kind) == str(truth) else {"lastTransitionTime": now})
        for kind, truth in truths.items()
    ]
    running: Object = {"running": {"startedAt": started}}
    waiting: Object = {"waiting": {"reason": "PodInitializing"}}

    def terminated(code: int) -> Object:
        reason = "Error" if code else "Completed"
        return {"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now}}

    def init_state(index: int, container: Object) -> Object:
        if index == stage.init:
            if ended:
                return terminated(stage.code)
            return _back_off(container) if _unpullable(container) else running
        if stage.init is not None and index > stage.init:
            return waiting
        return running if _sidecar(container) and not ended else terminated(0)

    def state(container: Object) -> Object:
        if ended:
            return terminated(stage.code)
        if stage.init is not None:
            return waiting
        return _back_off(container) if _unpullable(container) else running

    inits = enumerate(pod["spec"].get("initContainers", []))
    return {
        "phase": ("Failed" if stage.code else "Succeeded") if ended else "Running" if ready else "Pending",
        "startTime": started,
        "conditions": conditions,
        "initContainerStatuses": [_container_status(c, init_state(i, c), once=not _sidecar(c)) for i, c in inits],
        "containerStatuses": [_container_status(c, state(c), once=False) for c in pod["spec"]["containers"]],
    }


def log(pod: Object, name: str) -> tuple[list[str], bool]:
    """What a container has printed, and whether it has ended. An echo after its sleep comes with its own end."""
    containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    statuses = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
    command = next((_command(c) for c in containers if c["name"] == name), "")
    end = next((s["state"].get("terminated") for s in statuses if s["name"] == name), None)
    if not end or end["exitCode"] in (_TERMINATED, _KILLED):
        command = re.split(r"\bsleep\b", command)[0]
    echoes = [text.strip().strip("'\"") for text in re.findall(r"\becho ([^;&|\n]*)", command)]
    last = [f"(simulated) exit code {end['exitCode']}"] if end else []
    return [f"(simulated) started on {pod['spec']['nodeName']}", *echoes, *last], bool(end)


def _container_status(container: Object, state: Object, *, once: bool) -> Object:
    # An init container that runs once is ready when it has succeeded.
    ready = state.get("terminated", {}).get("exitCode") == 0 if once else "running" in state
    identity = {"name": container["name"], "image": container["image"], "imageID": ""}
    return {**identity, "restartCount": 0, "ready": ready, "started": "running" in state, "state": state}


def _back_off(container: Object) -> Object:
    image = container["image"]
    message = f'Back-off pulling image "{image}": ErrImagePull: failed to pull and unpack image "{image}": not found'
    return {"waiting": {"reason": "ImagePullBackOff", "message": message}}


def _command(container: Object) -> str:
    return " ".join(container.get("command", []) + container.get("args", []))


def _sleep(container: Object) -> float | None:
    match = re.search(r"\bsleep (\d+(?:\.\d+)?|infinity)", _command(container))
    return float(match[1]) if match else None


def _sidecar(container: Object) -> bool:
    return container.get("restartPolicy") == "Always"


def _unpullable(container: Object) -> bool:
    return "unpullable" in container["image"]
