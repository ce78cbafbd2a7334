"""Plays the kubelet of every node named hollow-* or kwok-*: python -m muster_lab.simulated_kubelet KUBECONFIG

A pod belongs to one worker thread for life, so its writes are in order. Its progress is kept by UID, so seeing it
again after a watch restart repeats nothing.
"""

from __future__ import annotations

import dataclasses
import math
import os
import queue
import sys
import threading
import time
import traceback
from pathlib import Path

from muster_lab import simulated_logs, simulated_pod
from muster_lab.api import Api, ApiError, Object, timestamp
from muster_lab.console import say
from muster_lab.simulated_nodes import DEAD, PREFIXES
from muster_lab.simulated_pod import Activity, Stage

_WORKERS = 8
_RETRY_SECONDS = 0.25


class Life:
    """One pod's progress through its stages."""

    def __init__(self, api: Api, pod: Object) -> None:
        self.pod = pod
        self.due = 0.0  # when `step` next has something to do
        self._api = api
        self._path = "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
        self._started = pod["status"].get("startTime") or timestamp()
        self._ahead = simulated_pod.stages(pod)
        self._stage = Stage(Activity.STARTING, init=self._ahead[0].init)
        self._stage_ends = 0.0
        self._deleted_at: float | None = None
        self._removed = False

    def step(self, now: float) -> None:
        """Make the writes that are due. After an ApiError it can be called again."""
        self.due = math.inf
        if self._removed:
            return
        stop_at = math.inf
        if "deletionTimestamp" in self.pod["metadata"]:
            seconds, end = simulated_pod.stopping(self.pod)
            if seconds == math.inf:  # a lost node reports nothing more
                return
            if self._deleted_at is None:
                self._deleted_at = now
            stop_at = self._deleted_at + seconds
            if now >= stop_at and not self._ended():
                self._enter(dataclasses.replace(end, init=self._stage.init))
        if now >= self._stage_ends and not self._ended():
            self._enter(self._ahead[0])
            del self._ahead[0]
        if not self._ended():
            self.due = min(self._stage_ends, stop_at)
        elif self._deleted_at is not None:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.pod["metadata"]["uid"]}}
            self._api.text("DELETE", self._path, options)
            self._removed = True

    def _ended(self) -> bool:
        # A test or a controller may have ended the pod first.
        return self._stage.activity is Activity.ENDED or self.pod["status"]["phase"] in ("Succeeded", "Failed")

    def _enter(self, stage: Stage) -> None:
        status = simulated_pod.status(self.pod, stage, self._started, timestamp())
        # The UID keeps the write off a newer pod of the same name.
        patch = {"metadata": {"uid": self.pod["metadata"]["uid"]}, "status": status}
        self.pod = self._api.call("PATCH", f"{self._path}/status", patch)
        self._stage, self._stage_ends = stage, time.monotonic() + stage.seconds


class Worker:
    def __init__(self, api: Api, dead_nodes: set[str]) -> None:
        self._dead_nodes = dead_nodes
        self.events: queue.SimpleQueue[tuple[str, Object]] = queue.SimpleQueue()
        self._api = api
        self._lives: dict[str, Life] = {}

    def run(self) -> None:
        try:
            while True:
                self._take_events()
                if life := self._next():
                    self._step(life)
        except Exception:  # end the process, which is noticed, and not only this thread, which is not
            traceback.print_exc()
            os._exit(1)

    def _next(self) -> Life | None:
        return min(self._lives.values(), key=lambda life: life.due, default=None)

    def _take_events(self) -> None:
        """Wait for an event or for a pod to fall due, then catch up, so that steps see the newest pods."""
        life = self._next()
        patience = max(0.0, min(life.due - time.monotonic() if life else math.inf, 3600))
        while True:
            try:
                event, pod = self.events.get(timeout=patience)
            except queue.Empty:
                return
            patience, uid = 0, pod["metadata"]["uid"]
            if event == "DELETED":
                self._lives.pop(uid, None)
            elif uid in self._lives:
                self._lives[uid].pod, self._lives[uid].due = pod, min(self._lives[uid].due, time.monotonic())
            else:
                self._lives[uid] = Life(self._api, pod)

    def _step(self, life: Life) -> None:
        if life.due > time.monotonic():
            return
        if life.pod["spec"]["nodeName"] in self._dead_nodes:
            life.due = math.inf
            return
        try:
            life.step(time.monotonic())
        except ApiError as error:
            say(str(error))
            # These mean that the pod is gone or replaced, which its DELETED event will confirm.
            if error.status not in (404, 409, 422):
                life.due = time.monotonic() + _RETRY_SECONDS


def _note_dead_nodes(api: Api, dead_nodes: set[str]) -> None:
    for _, node in api.watch("/api/v1/nodes"):
        is_dead = DEAD in node["metadata"].get("annotations", {})
        (dead_nodes.add if is_dead else dead_nodes.discard)(node["metadata"]["name"])


def main(kubeconfig: Path) -> None:
    api, dead_nodes = Api(kubeconfig), set[str]()
    threading.Thread(target=_note_dead_nodes, args=[api, dead_nodes], daemon=True).start()
    simulated_logs.start(api)
    workers = [Worker(api, dead_nodes) for _ in range(_WORKERS)]
    for worker in workers:
        threading.Thread(target=worker.run, daemon=True).start()
    for event, pod in api.watch("/api/v1/pods"):
        if pod["spec"].get("nodeName", "").startswith(PREFIXES):
            workers[hash(pod["metadata"]["uid"]) % _WORKERS].events.put((event, pod))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
