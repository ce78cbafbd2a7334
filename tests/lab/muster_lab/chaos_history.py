"""Every stored change of the chaos run, in the one order in which etcd stored them.

The observer watches etcd itself, so it misses nothing while the API server is away. For that the API server must store
JSON, and history is compacted only as far as the observer has read.
"""

from __future__ import annotations

import base64
import json
import threading
from dataclasses import asdict, dataclass, field
from pathlib import Path

import urllib3

from muster_lab.api import Object
from muster_lab.chaos_work import EXPECTED, GROUP_SIZE, QUEUE, WORK
from muster_lab.console import LabError
from muster_lab.network import LOOPBACK

API_FLAGS = ("--storage-media-type=application/json",)
CLEAN_UP = "CleanUp"  # the kind of the entry after which the run itself deletes objects
FINAL = ("Completed", "Failed")
_BY_NODE_FAULTS = ("EvictionByEvictionAPI", "DeletionByTaintManager", "DeletionByPodGC")


@dataclass
class Change:
    """What the checks need of one version of an object."""

    revision: int
    kind: str
    namespace: str
    name: str
    uid: str
    deleted: bool = False
    wrapper: str = ""  # its UID, for a wrapper and for all that is made for one
    attempt: int = 0
    state: str = ""  # a wrapper's state; Gated, Live, Succeeded or Failed for a pod; the last two for a Job
    millicores: int = 0  # what a pod or a gang requests, or what a queue or a quota allows
    stopping: bool = False  # it has a deletionTimestamp
    is_lost: bool = False  # a pod that Kubernetes has taken off a drained or dead node
    expected: str = ""  # the state in which the work must end, for an object that the run has created
    # Of plain work, its pods and its Wrapper:
    work: str = ""
    size: int = 1  # of a gang of pods
    failed_pods: int = 0
    has_finalizer: bool = False
    # Of an item:
    item: str = ""
    # Of a wrapper:
    queue: str = ""
    reason: str = ""
    causes: dict[str, str] = field(default_factory=dict)  # by attempt
    tasks: list[str] = field(default_factory=list)  # those that have an object
    after: dict[str, list[str]] = field(default_factory=dict)
    # Of a queue:
    max_running: int = 0
    in_use: bool = False

    @property
    def is_wrapper(self) -> bool:
        return self.uid == self.wrapper


def _millicores(quantity: object) -> int:
    text = str(quantity)
    return int(text[:-1]) if text.endswith("m") else round(1000 * float(text))


def _change(revision: int, stored: Object) -> Change | None:
    meta, spec, status = stored["metadata"], stored.get("spec", {}), stored.get("status", {})
    labels, annotations = meta.get("labels", {}), meta.get("annotations", {})
    existing = spec["items"][0].get("existing") if stored["kind"] == "Wrapper" else None
    change = Change(revision, stored["kind"], meta.get("namespace", ""), meta["name"], meta["uid"])
    change.stopping = "deletionTimestamp" in meta
    change.work = existing["name"] if existing else annotations.get(WORK, "")
    if "muster.dev/wrapper-uid" in labels or WORK in annotations:
        change.wrapper = labels.get("muster.dev/wrapper-uid", "")
        change.attempt = int(labels.get("muster.dev/attempt", 0))
        if change.work:
            change.expected, change.size = annotations.get(EXPECTED, ""), int(annotations.get(GROUP_SIZE, 1))
            change.failed_pods, change.has_finalizer = status.get("failed", 0), bool(meta.get("finalizers"))
        if any(owner["uid"] == change.wrapper for owner in meta.get("ownerReferences", [])):
            change.item = labels["muster.dev/item"]
        if change.kind == "Pod":
            waiting = "Gated" if spec.get("schedulingGates") else "Live"
            change.state = status["phase"] if status["phase"] in ("Succeeded", "Failed") else waiting
            change.is_lost = any(each.get("reason") in _BY_NODE_FAULTS for each in status.get("conditions", []))
            change.millicores = sum(_millicores(each["resources"]["requests"]["cpu"]) for each in spec["containers"])
        elif change.kind == "Job":
            true = {each["type"] for each in status.get("conditions", []) if each["status"] == "True"}
            change.state = "Succeeded" if "Complete" in true else "Failed" if "Failed" in true else ""
    elif existing or EXPECTED in annotations:
        record = status if change.kind == "Wrapper" else status.get("wrapper", {})
        change.wrapper, change.expected = change.uid, annotations.get(EXPECTED, "")
        change.queue = record.get("queue", "") if existing else labels[QUEUE]
        change.state, change.reason = record.get("state", ""), record.get("reason", "")
        change.attempt = record.get("attempt", 0)
        change.millicores = _millicores(record.get("request", {}).get("cpu", 0))
        change.causes = {str(past["attempt"]): past["reason"] for past in record.get("history", [])}
        change.tasks = [item["name"] for item in record.get("items", []) if item["role"] == "Task" and "kind" in item]
        change.after = {item["name"]: item["after"] for item in spec.get("items", []) if "after" in item}
    elif change.kind == "Queue":
        change.millicores, change.max_running = _millicores(spec["max"]["cpu"]), spec.get("maxRunning", 0)
        amounts = [*status.get("usage", {}).values(), status.get("running", 0), status.get("pending", 0)]
        change.in_use = any(str(amount) != "0" for amount in amounts)
    elif change.kind == "ResourceQuota":
        change.millicores = _millicores(spec["hard"]["requests.cpu"])
    else:
        return None
    return change


class Observer:
    def __init__(self, etcd_port: int) -> None:
        self.history: list[Change] = []
        self.finished: set[str] = set()
        self.lost_pods: list[str] = []  # the names of the bare pods that were deleted
        self.revision = 0
        self._present: dict[str, Change] = {}  # by etcd's key
        self._error: Exception | None = None
        self._etcd = urllib3.HTTPConnectionPool(LOOPBACK, etcd_port, maxsize=2, retries=False)
        threading.Thread(target=self._watch, daemon=True).start()

    def check(self) -> None:
        if self._error:
            raise LabError(f"the observer lost track: {self._error!r}")

    def is_clean(self) -> bool:
        return not any(each.wrapper or each.work or each.in_use for each in self._present.copy().values())

    def note_clean_up(self) -> None:
        self.history.append(Change(self.revision, CLEAN_UP, "", "", ""))

    def compact(self) -> None:
        response = self._etcd.request("POST", "/v3/kv/compaction", json={"revision": self.revision})
        if response.status != 200:
            raise LabError(f"etcd did not compact: {response.data.decode()}")

    def _watch(self) -> None:
        first, last = (base64.b64encode(key).decode() for key in (b"/registry/", b"/registry0"))
        request = {"create_request": {"key": first, "range_end": last, "start_revision": 1}}
        try:
            for line in self._etcd.request("POST", "/v3/watch", json=request, preload_content=False):
                result = json.loads(line)["result"]
                if result.get("canceled"):
                    raise LabError(f"etcd cancelled the watch: {result}")
                for event in result.get("events", []):
                    self._note(event)
            raise LabError("etcd ended the watch")
        except Exception as error:
            self._error = error

    def _note(self, event: Object) -> None:
        key, revision = event["kv"]["key"], int(event["kv"]["mod_revision"])
        if event.get("type") == "DELETE":
            if last := self._present.pop(key, None):
                self.history.append(Change(**{**asdict(last), "revision": revision, "deleted": True}))
                if last.kind == "Pod" and last.expected:
                    self.lost_pods.append(last.name)
        else:
            stored = json.loads(base64.b64decode(event["kv"]["value"]))
            if "uid" in stored["metadata"] and (change := _change(revision, stored)):
                self._present[key] = change
                self.history.append(change)
                if change.is_wrapper and change.state in FINAL:
                    self.finished.add(change.work or change.uid)
        self.revision = revision


def save(history: list[Change], file: Path) -> None:
    file.write_text("".join(json.dumps(asdict(change)) + "\n" for change in history))


def load(file: Path) -> list[Change]:
    try:
        return [Change(**json.loads(line)) for line in file.read_text().splitlines()]
    except (OSError, ValueError, TypeError) as error:
        raise LabError(f"{file} is not a history of the chaos run: {error}") from error
