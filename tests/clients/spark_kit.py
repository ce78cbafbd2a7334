"""What the tests with real Spark share."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from muster_lab.client_kit import Object, Session, wait_for

SAMPLES = Path(__file__).resolve().parents[2] / "samples/spark"
PI = ["--class", "org.apache.spark.examples.SparkPi", "local:///opt/spark/examples/jars/spark-examples.jar"]
PATIENCE = 120
SIZES = {
    "spark.kubernetes.driver.request.cores": "300m",
    "spark.kubernetes.executor.request.cores": "300m",
    "spark.driver.memory": "512m",
    "spark.executor.memory": "512m",
    "spark.executor.instances": "1",
}


def prepare(session: Session, cpu: str) -> str:
    """Gives the namespace Spark's account, and a queue of its own with this max. Returns the queue."""
    session.kubectl("apply", "-f", str(SAMPLES / "00-account.yaml"))
    queue = session.queue(max={"cpu": cpu})
    session.kubectl("annotate", "namespace", session.namespace, f"muster.dev/queue={queue}")
    return queue


def settings(session: Session) -> dict[str, str]:
    return SIZES | {
        "spark.kubernetes.namespace": session.namespace,
        "spark.kubernetes.container.image": "spark:4.0.1",
        "spark.kubernetes.authenticate.driver.serviceAccountName": "spark",
    }


def flags(conf: Mapping[str, str]) -> list[str]:
    return [word for key, value in conf.items() for word in ("--conf", f"{key}={value}")]


def master(session: Session) -> str:
    return "k8s://" + session.kubectl("config", "view", "-o", "jsonpath={.clusters[0].cluster.server}")


def run(*command: str, code: int = 0, **variables: str) -> str:
    """Returns both of its outputs."""
    ran = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, timeout=PATIENCE)
    assert ran.returncode == code, (
        f"{command[0]} exited with {ran.returncode}: {ran.stdout[-9000:]}{ran.stderr[-5000:]}"
    )
    return ran.stdout + ran.stderr


def until(session: Session, resource: str, what: str, holds: Callable[[Object], object]) -> Object:
    """The first object of the resource for which `holds` is true. It may fail on a field that is still missing."""

    def found(one: Object) -> bool:
        try:
            return bool(holds(one))
        except KeyError:
            return False

    return wait_for(what, lambda: next(filter(found, session.list(resource)), None), PATIENCE)


def pods(session: Session, role: str) -> Sequence[Object]:
    return [pod for pod in session.list("pods") if pod["metadata"].get("labels", {}).get("spark-role") == role]


def is_gated(pod: Object) -> bool:
    return bool(pod["spec"].get("schedulingGates"))


def until_split(session: Session, role: str, *, running: int) -> None:
    """Waits until exactly so many pods of a role run, while at least one more waits at the gate."""

    def is_split() -> bool:
        seen = pods(session, role)
        assert sum(not is_gated(pod) for pod in seen) <= running, "more pods have started than the queue has room for"
        return sum(pod["status"]["phase"] == "Running" for pod in seen) == running and any(map(is_gated, seen))

    wait_for(f"{running} running pods of the role {role}, and one at the gate", is_split, PATIENCE)


def until_unused(session: Session) -> None:
    name = f"root.{session.namespace}"
    until(session, "queues", "an empty queue", lambda q: q["metadata"]["name"] == name and not q["status"].get("usage"))


def log_of(session: Session, pod: str) -> str:
    """Waits for a pod to succeed."""
    ended = until(
        session,
        "pods",
        f"the end of {pod}",
        lambda one: one["metadata"]["name"] == pod and one["status"]["phase"] in ("Succeeded", "Failed"),
    )
    log = session.kubectl("logs", pod)
    assert ended["status"]["phase"] == "Succeeded", log[-6000:]
    return log


def start_client(session: Session, name: str, arguments: Sequence[str]) -> None:
    """Runs Apache's spark-submit in client mode in a pod that no queue holds, as a notebook does."""
    container = {
        "name": "main",
        "image": "spark:4.0.1",
        "command": ["/opt/spark/bin/spark-submit", "--conf", "spark.driver.host=$(IP)", *arguments],
        "env": [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
    }
    spec = {"containers": [container], "restartPolicy": "Never", "serviceAccountName": "spark"}
    session.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})


def fetch(session: Session, target: str, path: str) -> str:
    """Asks a pod or a Service through the API server. Empty while it does not answer."""
    address = f"/api/v1/namespaces/{session.namespace}/{target}/proxy{path}"
    return subprocess.run(["kubectl", "get", "--raw", address], capture_output=True, text=True).stdout


def patch(session: Session, target: str, spec: Object) -> None:
    session.kubectl("patch", target, "--type=merge", "-p", json.dumps({"spec": spec}))
