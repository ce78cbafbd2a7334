"""Spark logs in with a keytab at a real KDC: MIT's, from Debian's packages."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import spark_kit as kit

from muster_lab.client_kit import Client, Session, wait_for

PACKAGES = {"krb5-kdc": "krb5kdc", "krb5-admin-server": "kadmin.local"}
CLIENTS = [Client("spark-kerberos", [], real_node=True, debian=PACKAGES)]

REALM = "LAB.LOCAL"
# The node's address in its own network.
KDC = "10.88.0.1:8888"
JOB = """
from pyspark import SparkContext
context = SparkContext()
user = context._jvm.org.apache.hadoop.security.UserGroupInformation.getLoginUser()
print("logged in as", user.getUserName(), user.isFromKeytab(), "and counted", context.parallelize([1, 2]).count())
context.stop()
"""
CORE_SITE = """<configuration>
  <property><name>hadoop.security.authentication</name><value>kerberos</value></property>
</configuration>"""


@contextlib.contextmanager
def kdc(folder: Path) -> Iterator[Path]:
    """Leaves krb5.conf, jo.keytab and an outdated old.keytab in the folder. Yields the KDC's log."""
    folder.mkdir()
    (folder / "krb5.conf").write_text(
        f"[libdefaults]\ndefault_realm = {REALM}\n[realms]\n{REALM} = {{\nkdc = {KDC}\n}}\n"
    )
    own = f"database_name = {folder}/db\nkey_stash_file = {folder}/stash\nkdc_listen = {KDC}\nkdc_tcp_listen = {KDC}"
    (folder / "kdc.conf").write_text(f"[realms]\n{REALM} = {{\n{own}\n}}\n[logging]\nkdc = FILE:{folder}/log\n")
    variables = {"KRB5_CONFIG": f"{folder}/krb5.conf", "KRB5_KDC_PROFILE": f"{folder}/kdc.conf"}
    kit.run("kdb5_util", "create", "-s", "-P", "only-for-this-test", code=0, **variables)
    for query in (
        "addprinc -randkey +requires_preauth jo",
        f"ktadd -k {folder}/old.keytab jo",
        f"ktadd -k {folder}/jo.keytab jo",
    ):
        kit.run("kadmin.local", "-p", "admin", "-q", query, code=0, **variables)
    with subprocess.Popen([*os.environ["LAB_ENTER"].split(), "krb5kdc", "-n"], env=os.environ | variables) as server:
        try:
            log = folder / "log"
            wait_for("the KDC", lambda: log.exists() and "commencing operation" in log.read_text())
            yield log
        finally:
            server.terminate()


def test_a_keytab_from_the_submitters_disk_logs_the_driver_in_and_an_outdated_one_does_not(session: Session) -> None:
    kit.prepare(session, "1")
    folder = Path(session.namespace).resolve()
    with kdc(folder) as log:
        (folder / "job.py").write_text(JOB)
        (folder / "hadoop").mkdir()
        (folder / "hadoop/core-site.xml").write_text(CORE_SITE)
        conf = kit.settings(session) | {"spark.kubernetes.kerberos.krb5.path": f"{folder}/krb5.conf"}

        def submit(name: str, code: int) -> str:
            login = ["--principal", f"jo@{REALM}", "--keytab", f"{folder}/{name}.keytab", "--name", name]
            command = ["spark-submit", "--deploy-mode", "cluster", *login, *kit.flags(conf), f"{folder}/job.py"]
            kit.run(*command, code=code, HADOOP_CONF_DIR=f"{folder}/hadoop")
            return session.kubectl("logs", "--tail=-1", "-l", f"spark-role=driver,spark-app-name={name}")

        assert "KerberosAuthException" in submit("old", 1)
        assert "ISSUE" not in log.read_text()
        assert f"logged in as jo@{REALM} True and counted 2" in submit("jo", 0)
        assert "ISSUE" in log.read_text()


def test_a_keytab_in_a_secret_logs_the_driver_of_a_kubeflow_application_in(session: Session) -> None:
    kit.prepare(session, "1")
    folder = Path(session.namespace).resolve()
    with kdc(folder) as log:
        session.kubectl("create", "secret", "generic", "keytab", f"--from-file={folder}/jo.keytab")
        session.kubectl("create", "configmap", "krb5", f"--from-file={folder}/krb5.conf")
        session.kubectl("create", "configmap", "hadoop", f"--from-literal=core-site.xml={CORE_SITE}")
        small = {"coreRequest": "300m", "memory": "512m"}
        secret = {"name": "keytab", "path": "/keytab", "secretType": "Generic"}
        spec = {
            "type": "Java",
            "sparkVersion": "3.5.7",
            "image": "spark:3.5.7",
            "mainClass": kit.PI[1],
            "mainApplicationFile": kit.PI[2],
            "arguments": ["2", "0"],
            "hadoopConfigMap": "hadoop",
            "sparkConf": {
                "spark.kerberos.principal": f"jo@{REALM}",
                "spark.kerberos.keytab": "local:///keytab/jo.keytab",
                "spark.kubernetes.kerberos.krb5.configMapName": "krb5",
            },
            "driver": small | {"serviceAccount": "spark", "secrets": [secret]},
            "executor": small,
        }
        session.apply(
            {
                "apiVersion": "sparkoperator.k8s.io/v1beta2",
                "kind": "SparkApplication",
                "metadata": {"name": "pi"},
                "spec": spec,
            }
        )
        assert "Pi is roughly 3.1" in kit.log_of(session, "pi-driver")
        assert f"jo@{REALM} for krbtgt/" in log.read_text().partition("ISSUE")[2]
