"""Runs a neighbour that you have built beside an isolated cluster, until stdin closes.

The variable MUSTER_<NAME> names the folder of its source, which has the built programs in bin/. One line is printed
once its CRDs and webhooks answer.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from muster_lab import host, images, real_node, simulated_nodes, spark, webhooks
from muster_lab.api import Api
from muster_lab.console import LabError, Stopped, run_command
from muster_lab.neighbours import autoscalers, originals, schedulers, workloads
from muster_lab.neighbours.recipe import CERTIFICATES, KUBECONFIG, RELEASE, Recipe
from muster_lab.network import NODE_ADDRESS
from muster_lab.processes import Daemons, run
from muster_lab.serve import stop_when_stdin_closes
from muster_lab.workspace import Workspace

RECIPES = {**workloads.RECIPES, **schedulers.RECIPES, **autoscalers.RECIPES, **originals.RECIPES}
# Several of them use fixed paths under /tmp, and KubeRay asks the cluster's DNS. So each has mounts of its own.
_WITH_OWN_MOUNTS = f"""
mount --bind "$0/resolv.conf" /etc/resolv.conf && mount --bind "$1" "$0/release" && mount --rbind "$0" /tmp &&
cd {RELEASE} && shift && exec "$@"
"""


def variable(name: str) -> str:
    return f"MUSTER_{name.upper().replace('-', '_')}"


def check_release(folder: Path, recipe: Recipe, source: str) -> Path:
    """`source` is the variable or the flag that names the folder."""
    for pattern in (*recipe.crds, *(command[0] for command in recipe.commands)):
        if not any(folder.glob(pattern)):
            raise LabError(f"{source} names {folder}, which has no {pattern}")
    return folder.resolve()


class Neighbour:
    def __init__(self, space: Workspace, name: str, recipe: Recipe, release: Path, enter: Sequence[str]) -> None:
        """`enter` is put before a command to run it in the cluster's network."""
        self.recipe, self.daemons, state = recipe, space.daemons, space.state
        self._name, self._state, self._release, self._enter = name, state, release, enter
        self._api, self._kubectl, self._folder = Api(state / "kubeconfig"), state / "bin/kubectl", state / name

    def install(self) -> None:
        self._write_files()
        for pattern in self.recipe.crds:
            flags = [f"--filename={file}" for file in self._release.glob(pattern)]
            names = run([self._kubectl, "apply", "--server-side", "--output=name", *flags]).split()
            run([self._kubectl, "wait", "--for=jsonpath={.status.acceptedNames.kind}", *names])
        files = [self._release / file for file in self.recipe.manifests]
        if self.recipe.objects:
            files.append(self._folder / "objects.json")
            files[-1].write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": self.recipe.objects}))
        for file in files:
            run([self._kubectl, "apply", "--filename", file])
        if self.recipe.image and real_node.is_running(self._state):
            real_node.load(self._state, images.python_archive(self.recipe.image))
        if hooks := self.recipe.webhooks:
            for configuration in webhooks.read(self._kubectl, self._release / hooks.manifests):
                kind = configuration["kind"].removesuffix("WebhookConfiguration").lower()
                configuration["metadata"] = {"name": hooks.name.format(kind=kind) or self._name}
                for hook in configuration["webhooks"]:
                    if "pods" in hook["rules"][0]["resources"]:
                        hook["objectSelector"] = {"matchExpressions": [{"key": hooks.pod_label, "operator": "Exists"}]}
                webhooks.create(self._api, configuration, hooks.port, self._state / "ca.crt")

    def _write_files(self) -> None:
        certificates = self._folder / Path(CERTIFICATES).relative_to("/tmp")
        certificates.mkdir(parents=True)
        (self._folder / "release").mkdir()
        shutil.copy(self._state / "api.crt", certificates / "tls.crt")
        shutil.copy(self._state / "api.key", certificates / "tls.key")
        # JobSet wants certificates for its metrics even if it serves none.
        (self._folder / "k8s-metrics-server").symlink_to("k8s-webhook-server")
        shutil.copy(self._state / "inner-kubeconfig", self._folder / "kubeconfig")
        (self._folder / "resolv.conf").write_text(f"nameserver {NODE_ADDRESS}\n")
        for name, content in self.recipe.files.items():
            (self._folder / name).write_text(json.dumps(content))

    def start_and_stop(self) -> None:
        """Makes exactly those programs run that should."""
        pods = self._api.call("GET", "/api/v1/pods")["items"] if self.recipe.pods else []
        names = [pod["metadata"]["name"] for pod in pods]
        for index, command in enumerate(self.recipe.commands):
            name = f"{self._name}-{index}"
            is_wanted = not self.recipe.pods or any(pod.startswith(self.recipe.pods[index]) for pod in names)
            if is_wanted and not self.daemons.has(name):
                self._start(name, command)
            elif not is_wanted and self.daemons.has(name):
                self.daemons.end(name, signal.SIGKILL)

    def _start(self, name: str, command: Sequence[str]) -> None:
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": "/tmp", "KUBECONFIG": KUBECONFIG, **self.recipe.env}
        if self.recipe.spark:
            env |= {"SPARK_HOME": str(spark.home(self.recipe.spark)), "JAVA_HOME": str(spark.java_home())}
            server = urlsplit(json.loads((self._folder / "kubeconfig").read_text())["clusters"][0]["cluster"]["server"])
            env |= {"KUBERNETES_SERVICE_HOST": str(server.hostname), "KUBERNETES_SERVICE_PORT": str(server.port)}
        inside = [*self._enter, "unshare", "--mount", "sh", "-c", _WITH_OWN_MOUNTS, self._folder, self._release]
        self.daemons.start(name, [*inside, *command], env)

    def wait_for_webhooks(self) -> None:
        if (hooks := self.recipe.webhooks) and self.daemons.has(name := f"{self._name}-0"):
            listening = [*self._enter, "ss", "--no-header", "--listening", "--tcp", f"sport = :{hooks.port}"]
            self.daemons.wait_until(name, lambda: bool(run(listening)))


def start_beside(space: Workspace, name: str, recipe: Recipe, release: Path) -> list[str]:
    """For a cluster in this process's network, which must have no way out. Returns the names of the daemons."""
    neighbour = Neighbour(space, name, recipe, release, ())
    neighbour.install()
    neighbour.start_and_stop()
    neighbour.wait_for_webhooks()
    return [f"{name}-{index}" for index in range(len(recipe.commands))]


def serve(state: Path, name: str, *, until_stdin_closes: bool = True) -> None:
    """`state` is the cluster's folder."""
    if not host.namespace(state).exists():
        # Some of them listen on every address, and have no flag against it.
        raise LabError(f"{state} is not the folder of a cluster that runs with --isolated or --real-node")
    if not (given := os.environ.get(variable(name))):
        raise LabError(f"{variable(name)} is not set")
    release, enter = check_release(Path(given), RECIPES[name], variable(name)), f"--net={host.namespace(state)}"
    neighbour = Neighbour(Workspace(state, Daemons(state)), name, RECIPES[name], release, ("nsenter", enter))
    with contextlib.suppress(Stopped), contextlib.ExitStack() as ending:
        ending.callback(neighbour.daemons.stop)
        if until_stdin_closes:
            threading.Thread(target=stop_when_stdin_closes, daemon=True).start()
        if name in autoscalers.RECIPES:
            threading.Thread(target=simulated_nodes.ready_new_nodes, args=[state / "kubeconfig"], daemon=True).start()
        neighbour.install()
        neighbour.start_and_stop()
        neighbour.wait_for_webhooks()
        print("ready", flush=True)
        while True:
            neighbour.daemons.check()
            neighbour.start_and_stop()
            time.sleep(0.2)


if __name__ == "__main__":  # as a daemon of the lab, which has no stdin
    run_command(lambda: serve(Path(sys.argv[1]), sys.argv[2], until_stdin_closes=False))
