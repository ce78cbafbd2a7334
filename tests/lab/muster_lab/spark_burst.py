"""The Spark benchmark: a burst of applications through Muster, against a bare script and the real spark-submit.

Muster and the script each get a fresh control plane with simulated nodes that have room for everything. Muster is
given Kubeflow SparkApplications. The script creates, for each application, copies of the objects that Muster made
for a probe: two ConfigMaps, the headless Service, the driver pod and then the UI's Service. Both use the same number
of threads, and are timed from the first request until the last driver pod is past any gate. The controller's CPU
time is counted until it has gone quiet. spark-submit runs against Muster's control plane and does not wait for its
driver. No Spark runs in the pods, so there are no executors.
"""

from __future__ import annotations

import json
import os
import resource
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from muster_lab import control_plane, controller, meters, network, simulated_nodes, spark
from muster_lab.api import Api, Object
from muster_lab.console import LabError, say
from muster_lab.control_plane import Cluster
from muster_lab.processes import run
from muster_lab.workspace import workspace

CORE = "/api/v1/namespaces/default"
APPLICATIONS = "/apis/sparkoperator.k8s.io/v1beta2/namespaces/default/sparkapplications"
VERSION, PROGRAM, PROBE = "4.0.1", "local:///opt/spark/examples/src/main/python/pi.py", "probe-application"
THREADS, SUBMITS, QUIET_SECONDS, PATIENCE_SECONDS = 16, 3, 3, 900

Copies = list[tuple[str, str]]  # each object's plural, and its JSON


@contextmanager
def _cluster(applications: int) -> Iterator[Cluster]:
    with workspace() as space:
        cluster = control_plane.start(space, network.loopback(), fsync=True)
        try:
            simulated_nodes.start_kubelet(space.daemons, cluster.kubeconfig)
            for index in range(applications // 40 + 1):
                simulated_nodes.add(cluster.api, str(index), {"cpu": "128", "memory": "512Gi"})
            yield cluster
        finally:
            cluster.api.close()


def _submit(api: Api, name: str) -> None:
    spec = {"type": "Python", "sparkVersion": VERSION, "image": "spark", "mainApplicationFile": PROGRAM}
    head = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "metadata": {"name": name}}
    api.call("POST", APPLICATIONS, {**head, "spec": {**spec, "driver": {}, "executor": {"instances": 1}}})


def _probe(cluster: Cluster) -> Copies:
    """What Muster makes for one application, without what Muster and the API server have added."""

    def made(plural: str) -> list[Object]:
        return list(cluster.api.call("GET", f"{CORE}/{plural}?labelSelector=muster.dev/wrapper")["items"])

    _submit(cluster.api, PROBE)
    cluster.space.daemons.wait_until(controller.NAME, lambda: len(made("services")) == 2 and bool(made("pods")))
    copies = []
    for plural in ("configmaps", "services", "pods"):
        for item in made(plural):
            item["metadata"] = {key: item["metadata"][key] for key in ("name", "labels")}
            item.pop("status", None)
            spec = item.get("spec", {})
            is_ui = spec.get("clusterIP", "None") != "None"
            for key in ("clusterIPs", "nodeName", "schedulingGates", *(["clusterIP"] if is_ui else [])):
                spec.pop(key, None)
            # Each copy's Services must select its own pod, so the labels that name the probe are renamed with it.
            text = json.dumps(item).replace(_application_id(made("pods")[0]), PROBE)
            copies.append((is_ui, plural, text))
    return [(plural, text) for _, plural, text in sorted(copies, key=lambda copy: copy[0])]


def _application_id(driver: Object) -> str:
    return str(driver["metadata"]["labels"]["spark-app-selector"])


def _burst(cluster: Cluster, count: int, submit: Callable[[str], None]) -> float:
    """Returns drivers per minute."""
    done, ended = threading.Event(), [0.0]

    def count_drivers() -> None:
        seen: set[str] = set()
        for _, pod in cluster.api.watch(f"{CORE}/pods"):
            if pod["metadata"]["name"].startswith("app-") and not pod["spec"].get("schedulingGates"):
                seen.add(pod["metadata"]["name"])
            if len(seen) == count:
                ended[0] = time.monotonic()
                done.set()
                return

    threading.Thread(target=count_drivers, daemon=True).start()
    began = time.monotonic()
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(submit, (f"app-{index}" for index in range(count))))
    if not done.wait(PATIENCE_SECONDS):
        raise LabError(f"not all drivers were there after {PATIENCE_SECONDS} s")
    cluster.space.daemons.check()
    return 60 * count / (ended[0] - began)


def _until_quiet(pid: int) -> float:
    """Returns the controller's CPU seconds once it uses next to none."""
    before = -1.0
    while (now := meters.cpu_seconds(pid)) - before > 0.02:
        before = now
        time.sleep(QUIET_SECONDS)
    return now


def _spark_submit(cluster: Cluster) -> float:
    """Returns the CPU seconds of one run."""
    server = json.loads(cluster.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
    home = spark.home(VERSION)
    settings = {"container.image": "spark", "namespace": "default", "submission.waitAppCompletion": "false"}
    flags = [part for key, value in settings.items() for part in ("--conf", f"spark.kubernetes.{key}={value}")]
    env = {"PATH": os.environ["PATH"], "HOME": str(cluster.space.state), "KUBECONFIG": str(cluster.kubeconfig)}
    env |= {"SPARK_HOME": str(home), "JAVA_HOME": str(spark.java_home())}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run([home / "bin/spark-submit", "--master", f"k8s://{server}", "--deploy-mode", "cluster", *flags, PROGRAM], env)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(muster: Path, count: int, *, policy: bool) -> Object:
    spark.install([VERSION])
    with _cluster(count) as cluster:
        pid = controller.start(cluster.space.daemons, muster, cluster.kubectl, cluster.kubeconfig, policy=policy)
        copies, idle = _probe(cluster), _until_quiet(pid)
        say(f"Sending {count} applications to Muster...")
        through_muster = _burst(cluster, count, lambda name: _submit(cluster.api, name))
        cpu, peak = (_until_quiet(pid) - idle) / count, meters.peak_mib(pid)
        say(f"Running spark-submit {SUBMITS} times...")
        submit_cpu = statistics.median(_spark_submit(cluster) for _ in range(SUBMITS))

    def create(api: Api, name: str) -> None:
        for plural, text in copies:
            api.call("POST", f"{CORE}/{plural}", json.loads(text.replace(PROBE, name)))

    with _cluster(count) as bare:
        say(f"Creating the objects of {count} applications with no controller...")
        through_script = _burst(bare, count, lambda name: create(bare.api, name))
    return {
        "muster_drivers_per_minute": round(through_muster),
        "script_drivers_per_minute": round(through_script),
        "rate_against_script": round(through_muster / through_script, 2),
        "muster_cpu_ms_per_application": round(1000 * cpu, 1),
        "spark_submit_cpu_ms": round(1000 * submit_cpu),
        "spark_submit_cpu_against_muster": round(submit_cpu / cpu),
        "controller_peak_mib": peak,
    }
