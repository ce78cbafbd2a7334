# mypy: disable-error-code="import-not-found"
"""Apache's spark-submit, Muster's, and Airflow's SparkSubmitOperator on Muster's, with real Spark."""

from __future__ import annotations

import json
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import spark_kit as kit

from muster_lab.client_kit import Client, Object, Session, wait_for

AIRFLOW = [
    "apache-airflow-core==3.3.2",
    "apache-airflow-providers-cncf-kubernetes==12.0.0",
    "apache-airflow-providers-apache-spark==6.4.0",
]
CLIENTS = [Client("spark-submit", AIRFLOW, real_node=True)]

# Airflow deletes the driver with a client of its own. It reads this setting as it is imported.
os.environ["AIRFLOW__KUBERNETES_EXECUTOR__IN_CLUSTER"] = "False"

DYNAMIC = {"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.maxExecutors": "4"}
JOB = """
import sys
from pyspark import SparkContext, SparkFiles
import helper, packed

def on_executor(number):
    with open(SparkFiles.get("a table.txt")) as table:
        return packed.add(helper.double(number), int(table.read()))

context = SparkContext()
print("the sum is", context.parallelize([1, 2, 3], 2).map(on_executor).sum(), "for", sys.argv[1])
context.stop()
"""


def state_is(state: str) -> Any:
    return lambda wrapper: wrapper["status"]["state"] == state


def test_apaches_spark_submit_waits_as_one_gang_and_grows_into_free_room(session: Session) -> None:
    queue = kit.prepare(session, "500m")
    labels = {f"spark.kubernetes.{role}.label.muster.dev/queue": queue for role in ("driver", "executor")}
    conf = kit.settings(session) | DYNAMIC | labels | {"spark.kubernetes.submission.waitAppCompletion": "false"}
    program = os.environ["LAB_SPARK"] + "/bin/spark-submit"
    place = ["--master", kit.master(session), "--deploy-mode", "cluster"]
    kit.run(program, *place, *kit.flags(conf), *kit.PI, "12", "2", SPARK_HOME=os.environ["LAB_SPARK"])

    wrapper = kit.until(session, "wrappers", "the wait", lambda one: one["status"]["reason"] == "QueueMaxReached")
    assert wrapper["status"]["request"] == {"cpu": "600m", "memory": "1792Mi", "pods": "2"}, wrapper["status"]
    (driver,) = kit.pods(session, "driver")
    assert kit.is_gated(driver)

    session.queue(max={"cpu": "900m"})
    kit.until_split(session, "executor", running=2)
    assert "Pi is roughly 3.1" in kit.log_of(session, driver["metadata"]["name"])
    kit.until(session, "wrappers", "the end", state_is("Completed"))
    kit.until_unused(session)
    assert len(session.list("wrappers")) == 1


def test_a_label_on_the_driver_alone_books_and_charges_a_fixed_number_of_executors(session: Session) -> None:
    queue = kit.prepare(session, "600m")
    conf = kit.settings(session) | {"spark.kubernetes.driver.label.muster.dev/queue": queue}
    program = os.environ["LAB_SPARK"] + "/bin/spark-submit"
    place = ["--master", kit.master(session), "--deploy-mode", "cluster"]
    with ThreadPoolExecutor() as pool:
        home = os.environ["LAB_SPARK"]
        ran = pool.submit(kit.run, program, *place, *kit.flags(conf), *kit.PI, "2", "1", SPARK_HOME=home)
        kit.until(
            session, "pods", "a member", lambda p: p["metadata"]["labels"]["muster.dev/task-group"] == "executors"
        )
        assert "exit code: 0" in ran.result()
    kit.until(session, "wrappers", "the end", state_is("Completed"))


def test_a_notebooks_executors_are_gated_and_charged(session: Session) -> None:
    queue = kit.prepare(session, "300m")
    conf = kit.settings(session) | DYNAMIC | {"spark.kubernetes.executor.label.muster.dev/queue": queue}
    kit.start_client(
        session, "notebook", ["--master", "k8s://kubernetes.default.svc", *kit.flags(conf), *kit.PI, "8", "1"]
    )
    kit.until_split(session, "executor", running=1)
    kit.until(
        session,
        "queues",
        "the charge",
        lambda q: q["metadata"]["name"] == queue and q["status"]["usage"]["cpu"] == "300m",
    )
    assert "Pi is roughly 3.1" in kit.log_of(session, "notebook")
    kit.until_unused(session)


def write_job() -> list[str]:
    """Returns the flags and the arguments that run it."""
    Path("job.py").write_text(JOB)
    Path("helper.py").write_text("def double(number):\r\n    return 2 * number\r\n")
    Path("a table.txt").write_text("100")
    with zipfile.ZipFile("packed.zip", "w") as archive:
        archive.writestr("packed.py", "def add(a, b):\n    return a + b\n")
    return ["--py-files", "helper.py,packed.zip", "--files", "a table.txt", "job.py", "$(HOME)"]


def test_muster_submit_ships_a_first_job_and_removes_it_with_the_application(session: Session) -> None:
    kit.prepare(session, "1")
    said = kit.run("muster", "submit", "-n", session.namespace, "--follow", *kit.flags(kit.SIZES), *write_job())
    assert "the sum is 312 for $(HOME)" in said, said[-3000:]
    assert "-files" in session.kubectl("get", "configmaps")
    kit.run("muster", "delete", "-n", session.namespace, "--all")
    wait_for("the files to go", lambda: "-files" not in session.kubectl("get", "configmaps"))


def operator(session: Session, application: str, **options: object) -> Any:
    extra = {"deploy-mode": "cluster", "namespace": session.namespace}
    connection = {"conn_type": "spark", "host": kit.master(session), "extra": extra}
    os.environ["AIRFLOW_CONN_SPARK_DEFAULT"] = json.dumps(connection)
    os.environ["SPARK_CONF_DIR"] = str(Path("conf").resolve())
    Path("conf").mkdir(exist_ok=True)
    lines = [f"{key} {value}\r\n" for key, value in kit.settings(session).items()]
    Path("conf/spark-defaults.conf").write_text("".join(lines))
    from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

    return SparkSubmitOperator(task_id="run", application=application, verbose=True, **options)


def execute(task: Any) -> None:
    context: Object = {"ti": SimpleNamespace(dag_id="nightly", task_id="run", map_index=-1, try_number=1)}
    task.execute(context)


def failure_of(task: Any) -> str:
    try:
        execute(task)
    except Exception as error:
        return str(error)
    raise AssertionError("the task succeeded")


def test_airflow_runs_a_local_job_and_reads_the_drivers_name_and_id(session: Session) -> None:
    kit.prepare(session, "1")
    write_job()
    task = operator(
        session, "job.py", py_files="helper.py,packed.zip", files="a table.txt", application_args=["Airflow"]
    )
    execute(task)
    (driver,) = kit.pods(session, "driver")
    name, hook = driver["metadata"]["name"], task._hook
    assert "the sum is 312 for Airflow" in kit.log_of(session, name)
    assert (hook._kubernetes_driver_pod_name, hook._spark_exit_code) == (name, 0)
    assert hook._kubernetes_application_id == driver["metadata"]["labels"]["spark-app-selector"]
    assert "phase: Succeeded" in kit.run("spark-submit", "--status", f"{session.namespace}:{name}")


def test_airflow_sees_the_drivers_exit_code(session: Session) -> None:
    kit.prepare(session, "1")
    Path("fails.py").write_text("raise SystemExit(7)")
    task = operator(session, "fails.py")
    assert "Error code is: 7" in failure_of(task)
    assert task._hook._spark_exit_code == 7


def test_airflows_kill_removes_a_running_application(session: Session) -> None:
    kit.prepare(session, "1")
    task = operator(session, kit.PI[2], java_class=kit.PI[1], application_args=["1", "600"])
    with ThreadPoolExecutor() as pool:
        failure = pool.submit(failure_of, task)
        wait_for("an executor", lambda: [p for p in kit.pods(session, "executor") if not kit.is_gated(p)], kit.PATIENCE)
        task.on_kill()
        assert "Cannot execute" in failure.result()
    wait_for("everything to go", lambda: not session.list("pods,wrappers,services"), kit.PATIENCE)
    kit.until_unused(session)
