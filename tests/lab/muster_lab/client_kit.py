"""What a file in tests/clients/ is made of. Uses only the standard library, since it also runs beside the client.

Run as a module with such a file and a client's name, it calls each `test_` function of the file with a Session.
"""

from __future__ import annotations

import json
import runpy
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

Object = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Client:
    """One version of a client, and the cluster that it gets. A file lists these in CLIENTS."""

    name: str
    requirements: Sequence[str]  # pip's arguments, with pinned versions
    python: str = "3.11"  # from conda-forge
    flags: Sequence[str] = ()  # of `muster controller`
    crds: Sequence[str] = ()  # files, from the project's root; each replaces the CRD of its name in crds/
    nodes: Sequence[Mapping[str, str]] = field(default_factory=lambda: [{"cpu": "16", "memory": "64Gi"}] * 2)
    # In place of those nodes, the real one with Spark's images, and the admission policies. It needs root.
    real_node: bool = False
    debian: Mapping[str, str] = field(default_factory=dict)  # packages, each with a program that it has


@dataclass(frozen=True)
class Session:
    """What a test is given. $KUBECONFIG and ~/.kube/config are the cluster's, and $HOME is a temporary folder.

    `muster` is on the PATH, also as `spark-submit`. With the real node, $LAB_ENTER goes before a command that is to run
    in the node's network, and $LAB_SPARK is the home of Apache's Spark.
    """

    client: Client
    namespace: str  # new for each test

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        command = ["kubectl", f"--namespace={self.namespace}", *arguments]
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout

    def apply(self, manifest: Object) -> None:
        self.kubectl("apply", "-f", "-", stdin=json.dumps(manifest))

    def list(self, resource: str) -> Sequence[Object]:
        items: Sequence[Object] = json.loads(self.kubectl("get", resource, "-o", "json"))["items"]
        return items

    def queue(self, **spec: object) -> str:
        """Makes or changes this test's Queue, and returns its name."""
        name = f"root.{self.namespace}"
        self.apply({"apiVersion": "muster.dev/v1alpha1", "kind": "Queue", "metadata": {"name": name}, "spec": spec})
        return name


def wait_for(what: str, look: Callable[[], T | None], seconds: float = 60) -> T:
    """The first true value that `look` returns."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.2)
    return seen


def _passes(test: Callable[[Session], None], session: Session) -> bool:
    session.kubectl("create", "namespace", session.namespace)
    wait_for("the namespace's account", lambda: session.list("serviceaccounts"))
    try:
        test(session)
    except Exception:
        traceback.print_exc()
        print(session.kubectl("get", "pods,events"), file=sys.stderr)
        return False
    finally:
        # The next test needs the node.
        if session.client.real_node:
            kinds = (
                "sparkapplications.spark.apache.org,sparkapplications.sparkoperator.k8s.io,sparkconnects,sparkclusters"
            )
            session.kubectl("delete", kinds, "--all")
            session.kubectl("delete", "pods", "--all", "--grace-period=1")
    return True


def _main(file: str, name: str, only: str) -> None:
    members = runpy.run_path(file)
    client = next(client for client in members["CLIENTS"] if client.name == name)
    tests = {key: test for key, test in members.items() if key.startswith("test_") and only in key}
    if not tests:
        sys.exit(f"{file} has no test whose name contains {only!r}")
    results = {key: _passes(test, Session(client, f"test-{n}")) for n, (key, test) in enumerate(tests.items())}
    for key, passed in results.items():
        print(f"{name}: {key} ... {'ok' if passed else 'FAILED'}", file=sys.stderr)
    sys.exit(0 if all(results.values()) else 1)


if __name__ == "__main__":
    _main(*sys.argv[1:])
