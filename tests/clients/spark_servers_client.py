# mypy: disable-error-code="import-not-found"
"""A PySpark client on a SparkConnect, an application on a SparkCluster, and the history server, with real Spark."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import spark_kit as kit

from muster_lab.client_kit import Client, Object, Session, wait_for

FLAGS = ["--spark-history-url=http://spark-history:18080", "--spark-conf=spark.sql.shuffle.partitions=3"]
CLIENTS = [Client("spark-servers", ["pyspark-client==4.0.1"], flags=FLAGS, real_node=True)]


@contextlib.contextmanager
def connected(session: Session) -> Iterator[Any]:
    from pyspark.sql import SparkSession

    command = ["kubectl", "-n", session.namespace, "port-forward", "service/notebooks-server", ":15002"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forward:
        try:
            assert forward.stdout
            spark = SparkSession.builder.remote("sc://" + forward.stdout.readline().split()[2]).create()
            yield spark
            spark.stop()
        finally:
            forward.terminate()


def test_a_connect_server_says_why_it_waits_answers_a_query_and_takes_an_edit(session: Session) -> None:
    kit.prepare(session, "500m")
    session.kubectl("apply", "-f", str(kit.SAMPLES / "06-connect.yaml"))
    waiting = kit.until(
        session, "sparkconnects", "a reason", lambda one: "500m" in one["status"]["conditions"][0]["message"]
    )
    assert waiting["status"]["state"] == "Provisioning"
    assert not session.list("pods")

    session.queue(max={"cpu": "600m"})
    first = kit.until(session, "sparkconnects", "the server", lambda one: one["status"]["state"] == "Ready")
    with connected(session) as spark:
        rows = spark.range(100).selectExpr("id % 2 as odd", "id").groupBy("odd").sum("id").collect()
        assert sorted(map(tuple, rows)) == [(0, 2450), (1, 2500)]
        assert spark.conf.get("spark.sql.shuffle.partitions") == "3"
    kit.until(session, "sparkconnects", "the count", lambda one: one["status"]["executors"]["running"] == 1)

    kit.patch(session, "sparkconn/notebooks", {"sparkConf": {"spark.sql.shuffle.partitions": "7"}})

    def is_ready_again(one: Object) -> bool:
        return bool(one["status"]["state"] == "Ready" and one["status"]["startTime"] > first["status"]["startTime"])

    kit.until(session, "sparkconnects", "the new server", is_ready_again)
    with connected(session) as spark:
        assert spark.conf.get("spark.sql.shuffle.partitions") == "7"


def test_a_cluster_is_healthy_only_with_its_workers_and_runs_an_application(session: Session) -> None:
    def reaches(state: str, words: str) -> None:
        def holds(one: Object) -> bool:
            current = one["status"]["currentState"]
            return current["currentStateSummary"] == state and words in current["message"]

        kit.until(session, "sparkclusters", f"{state} with {words!r}", holds)

    def workers() -> int:
        return int(json.loads(kit.fetch(session, "pods/shared-master-0:8080", "/json/"))["aliveworkers"])

    kit.prepare(session, "500m")
    sample = (kit.SAMPLES / "07-cluster.yaml").read_text()
    title = 'say "hi" \\ $(HOME) $$'
    titled = sample.replace("  sparkConf:\n", f"  sparkConf:\n    spark.master.ui.title: {json.dumps(title)}\n")
    session.kubectl("apply", "-f", "-", stdin=titled)
    reaches("RunningHealthy", "ready workers: 1")
    assert workers() == 1
    kit.until_split(session, "worker", running=1)
    assert title.replace('"', "&quot;") in kit.fetch(session, "pods/shared-master-0:8080", "/")

    session.queue(max={"cpu": "800m"})
    reaches("RunningHealthy", "ready workers: 2")
    assert workers() == 2
    kit.start_client(
        session, "job", ["--master", "spark://shared-master-svc:7077", "--executor-memory", "512m", *kit.PI, "4", "0"]
    )
    assert "Pi is roughly 3.1" in kit.log_of(session, "job")

    session.kubectl("delete", "pod", "shared-master-0")
    reaches("Submitted", "the master is not ready")
    reaches("RunningHealthy", "the master is ready")
    assert workers() >= 1
    wait_for("both workers at the new master", lambda: workers() == 2, kit.PATIENCE)


def test_an_ended_application_links_to_its_page_in_the_history_server(session: Session) -> None:
    kit.prepare(session, "1")
    folder = Path("events").resolve()
    folder.mkdir()
    folder.chmod(0o777)
    volume = {"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteMany"], "hostPath": {"path": str(folder)}}
    session.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "events"}, "spec": volume})
    session.kubectl("apply", "-f", str(kit.SAMPLES / "08-history-server.yaml"))
    claim = "spark.kubernetes.driver.volumes.persistentVolumeClaim.events"
    conf = kit.settings(session) | {
        f"{claim}.options.claimName": "spark-events",
        f"{claim}.mount.path": "/events",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": "/events",
    }
    for command in (["muster", "submit", "--wait"], ["spark-submit", "--deploy-mode", "cluster"]):
        said = kit.run(*command, *kit.flags(conf), *kit.PI, "1", "0")
        (app_id,) = re.findall(r"http://spark-history:18080/history/(\S+)", said)

        def page(app_id: str = app_id) -> bool:
            return "Completed Jobs" in kit.fetch(session, "services/spark-history:18080", f"/history/{app_id}/jobs/")

        wait_for("its page", page, kit.PATIENCE)


def test_a_monitored_application_is_scraped_and_counted_under_the_operators_names(session: Session) -> None:
    def metric(name: str) -> list[str]:
        with urllib.request.urlopen(os.environ["LAB_METRICS"]) as answer:
            return re.findall(rf"^{name}(?:{{}})? (\d+)", answer.read().decode(), re.MULTILINE)

    kit.prepare(session, "1")
    small = {"coreRequest": "300m", "memory": "512m"}
    spec = {
        "type": "Java",
        "sparkVersion": "4.0.1",
        "image": "spark:4.0.1",
        "mainClass": kit.PI[1],
        "mainApplicationFile": kit.PI[2],
        "arguments": ["1", "8"],
        "driver": small | {"serviceAccount": "spark"},
        "executor": small,
        "monitoring": {"exposeDriverMetrics": True, "exposeExecutorMetrics": True},
    }
    session.apply(
        {
            "apiVersion": "sparkoperator.k8s.io/v1beta2",
            "kind": "SparkApplication",
            "metadata": {"name": "pi"},
            "spec": spec,
        }
    )
    driver = kit.until(session, "pods", "the driver", lambda pod: pod["metadata"]["name"] == "pi-driver")
    port, path = (driver["metadata"]["annotations"][f"prometheus.io/{key}"] for key in ("port", "path"))
    wait_for(
        "Spark's metrics", lambda: "DAGScheduler" in kit.fetch(session, f"pods/pi-driver:{port}", path), kit.PATIENCE
    )
    wait_for("a running executor", lambda: metric("spark_executor_running_count") == ["1"], kit.PATIENCE)
    wait_for("the success", lambda: metric("spark_application_success_count") == ["1"], kit.PATIENCE)
    assert metric("spark_application_running_count") == ["0"]
    assert metric("spark_application_success_execution_time_seconds_count") == ["1"]
