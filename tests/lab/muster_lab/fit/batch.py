"""Runs many cases at once on one control plane, and says how each came out."""

from __future__ import annotations

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from threading import Thread

from muster_lab import control_plane, controller, manifests, network
from muster_lab.api import Api, ApiError, Object
from muster_lab.console import LabError
from muster_lab.fit import volumes
from muster_lab.fit.case import WRAPPER, ZONE, Case
from muster_lab.workspace import workspace

# The scheduler tries a pod again after at most 10 s. A refusal that it has given is final sooner.
_STALL_SECONDS, _QUIET_SECONDS = 30, 5
_THREADS = 4
_MANAGER_FLAGS = (
    "--controllers=*,-root-ca-certificate-publisher-controller,-ttl-controller",
    "--pvclaimbinder-sync-period=2s",
)
_PODS, _CLAIMS, _WRAPPERS = "/api/v1/pods", "/api/v1/persistentvolumeclaims", f"/apis/{manifests.MUSTER}/wrappers"


class Verdict(Enum):
    BOUND = "admitted, and bound whole"
    REFUSED = "refused, and the scheduler did not bind it whole either"
    GANG_MISSED = "refused, but the scheduler bound the whole gang"
    PARTIAL = "admitted, but not bound whole"
    POD_MISSED = "refused, but the scheduler bound the single pod"
    UNDECIDED = "neither admitted nor refused"

    @property
    def is_mismatch(self) -> bool:
        return self in (Verdict.PARTIAL, Verdict.POD_MISSED, Verdict.UNDECIDED)


@dataclass
class Outcome:
    case: Case
    status: Object = field(default_factory=dict)  # the wrapper's
    pods: list[Object] = field(default_factory=list)  # the gang's, or those that were created in their place

    @property
    def is_admitted(self) -> bool:
        return bool(self.status.get("attempt"))

    @property
    def is_refused(self) -> bool:
        return not self.is_admitted and self.status.get("reason", "Queued") != "Queued"

    @property
    def is_bound(self) -> bool:
        return sum("nodeName" in pod["spec"] for pod in self.pods) == self.case.size

    @property
    def verdict(self) -> Verdict:
        if self.is_admitted:
            return Verdict.BOUND if self.is_bound and self.status["attempt"] == 1 else Verdict.PARTIAL
        if not self.is_refused:
            return Verdict.UNDECIDED
        if not self.is_bound:
            return Verdict.REFUSED
        return Verdict.POD_MISSED if self.case.size == 1 else Verdict.GANG_MISSED


def scheduler_words(pod: Object) -> str:
    """Why the scheduler has not bound the pod, if it has said so."""
    refusals = (each for each in pod["status"].get("conditions", []) if each["type"] == "PodScheduled")
    return next((each.get("message", "") for each in refusals if each["status"] == "False"), "")


def _collection(manifest: Object) -> str:
    root, plural = "apis" if "/" in manifest["apiVersion"] else "api", manifest["kind"].lower()
    namespace = manifest["metadata"].get("namespace")
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/{root}/{manifest['apiVersion']}{scope}/{plural}{'es' if plural.endswith('s') else 's'}"


def _path(manifest: Object) -> str:
    return f"{_collection(manifest)}/{manifest['metadata']['name']}"


def _create(api: Api, objects: Iterable[Object]) -> None:
    for manifest in objects:
        try:
            api.text("POST", f"{_collection(manifest)}?fieldValidation=Strict", manifest)
        except ApiError as error:
            if (manifest["kind"], error.status) != ("ServiceAccount", 409):  # the controller manager makes them too
                raise


def _set_up(api: Api, case: Case) -> None:
    _create(api, case.nodes)
    for node in case.nodes:  # admission gives every new node the not-ready taint
        api.text("PATCH", _path(node), {"spec": {"taints": node["spec"].get("taints")}})
    _create(api, case.objects)


def _provision(api: Api, zones: dict[str, str]) -> None:
    for _, claim in api.watch(_CLAIMS):
        node = claim["metadata"].get("annotations", {}).get(volumes.SELECTED_NODE)
        if node and "volumeName" not in claim["spec"]:
            try:
                _create(api, [volumes.provisioned(claim, zones[node])])
            except ApiError as error:
                if error.status not in (None, 409):
                    raise


def _has_caught_up(api: Api, port: int) -> bool:
    """Whether each of Muster's watches has shown what a list shows. Watches have no order among each other."""
    progress = json.loads(controller.ask(port, "/watches") or "{}")
    for watch in progress.get("watches", []):
        if not watch["name"] and not watch["label"] and not watch["failing"]:
            root = "apis" if "/" in watch["apiVersion"] else "api"
            items = api.call("GET", f"/{root}/{watch['apiVersion']}/{watch['resource']}")["items"]
            newest = max((int(each["metadata"]["resourceVersion"]) for each in items), default=0)
            if watch["objects"] != len(items) or watch["resourceVersion"] < newest:
                return False
    return bool(progress.get("ready"))


def _observe(api: Api, outcomes: Sequence[Outcome]) -> None:
    statuses = {each["metadata"]["namespace"]: each.get("status", {}) for each in api.call("GET", _WRAPPERS)["items"]}
    pods = defaultdict(list)
    for pod in api.call("GET", f"{_PODS}?labelSelector=batch.kubernetes.io/job-name")["items"]:
        pods[pod["metadata"]["namespace"]].append(pod)
    for outcome in outcomes:
        outcome.status = statuses.get(outcome.case.name, outcome.status)
        outcome.pods = pods[outcome.case.name]


def _settle(api: Api, outcomes: Sequence[Outcome], check: Callable[[], None], patience: Callable[[], float]) -> None:
    """Observes until nothing has changed for `patience()` seconds."""
    seen, changed = None, time.monotonic()
    while True:
        check()
        _observe(api, outcomes)
        pods = [(pod["spec"].get("nodeName"), bool(scheduler_words(pod))) for each in outcomes for pod in each.pods]
        claims = [each["metadata"]["resourceVersion"] for each in api.call("GET", _CLAIMS)["items"]]
        now = (pods, claims, [(each.is_admitted, each.is_refused) for each in outcomes])
        if now != seen:
            seen, changed = now, time.monotonic()
        if time.monotonic() - changed >= patience():
            return
        time.sleep(0.5)


def run(muster: Path, cases: Sequence[Case]) -> list[Outcome]:
    with workspace() as space, ThreadPoolExecutor(_THREADS) as pool:
        cluster = control_plane.start(
            space, network.loopback(), more_manager_flags=_MANAGER_FLAGS, more_env=control_plane.TEST_ENV
        )
        api, daemons, port = cluster.api, space.daemons, network.free_port()

        def for_all(some: Iterable[Case], act: Callable[[Case], None]) -> None:
            list(pool.map(act, some))

        def items(path: str) -> list[Object]:
            return list(api.call("GET", path)["items"])

        try:
            flags = [f"--listen={network.LOOPBACK}:{port}", "--no-leader-election"]
            controller.start(daemons, muster, cluster.kubectl, cluster.kubeconfig, flags=flags, policy=False)
            zones = {node["metadata"]["name"]: node["metadata"]["labels"][ZONE] for one in cases for node in one.nodes}
            Thread(target=_provision, args=(api, zones), daemon=True).start()
            for_all(cases, lambda case: _set_up(api, case))
            for_all(cases, lambda case: _create(api, case.others))
            daemons.wait_until(
                "controller-manager",
                lambda: all(one["status"]["phase"] == "Bound" for one in items(_CLAIMS) if "volumeName" in one["spec"]),
            )
            daemons.wait_until("scheduler", lambda: not items(f"{_PODS}?fieldSelector=spec.nodeName%3D"))
            for pod in (pod for case in cases for pod in case.stopping):
                api.text("DELETE", _path(pod), {"gracePeriodSeconds": 3600})
            daemons.wait_until(controller.NAME, lambda: _has_caught_up(api, port))

            outcomes = [Outcome(case) for case in cases]
            for_all(cases, lambda case: _create(api, [case.wrapper()]))
            _settle(
                api,
                outcomes,
                daemons.check,
                lambda: 0 if all(each.is_refused or each.is_bound for each in outcomes) else _STALL_SECONDS,
            )
            refused = [each for each in outcomes if each.is_refused]
            for each in refused:
                api.text("DELETE", f"{manifests.path(each.case.wrapper(), each.case.name)}/{WRAPPER}")
            for_all((each.case for each in refused), lambda case: _create(api, case.direct_pods()))

            def all_tried() -> bool:
                return all("nodeName" in pod["spec"] or scheduler_words(pod) for each in refused for pod in each.pods)

            _settle(api, refused, daemons.check, lambda: _QUIET_SECONDS if all_tried() else _STALL_SECONDS)
            for each in refused:
                if each.case.size == 1 and not each.is_bound and not any(map(scheduler_words, each.pods)):
                    raise LabError(f"the scheduler gave no answer for the pod of seed {each.case.seed}")
            return outcomes
        finally:
            api.close()
