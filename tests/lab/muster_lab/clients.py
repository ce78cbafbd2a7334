"""Installs real clients from PyPI, and runs the tests of each against Muster on a control plane of its own."""

from __future__ import annotations

import argparse
import os
import runpy
import shlex
import sys
from pathlib import Path

from muster_lab import (
    cache,
    compiling,
    control_plane,
    controller,
    host,
    images,
    network,
    programs,
    real_node,
    serve,
    simulated_nodes,
    spark,
)
from muster_lab.bootstrap import LAB, PROJECT
from muster_lab.client_kit import Client
from muster_lab.console import LabError, run_command, say
from muster_lab.processes import kill, run, spawn
from muster_lab.workspace import Workspace, workspace


def main() -> None:
    sys.path.append(str(PROJECT / "tests/clients"))
    files = sorted(PROJECT.glob("tests/clients/*_client.py"))
    known = {client.name: (file, client) for file in files for client in runpy.run_path(str(file))["CLIENTS"]}
    simulated = [name for name, (_, client) in known.items() if not client.real_node]
    default = f"default: {', '.join(simulated)}, which need no root"
    parser = argparse.ArgumentParser(prog="tests/clients/run", description=__doc__)
    parser.add_argument("clients", nargs="*", metavar="CLIENT", help=f"any of {', '.join(known)}; {default}")
    parser.add_argument("--muster", type=Path, metavar="PATH", help="run this binary, and build none")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the tests whose names contain this")
    parser.add_argument("--install", action="store_true", help="only install the clients")
    args = parser.parse_args()
    if unknown := [name for name in args.clients if name not in known]:
        parser.error(f"no client is named {unknown[0]}; there are {', '.join(known)}")

    pythons = {name: _install(known[name][1]) for name in args.clients or simulated}
    if args.install:
        return
    muster = compiling.given_or_built(args.muster)
    if failed := [name for name, python in pythons.items() if not _passes(*known[name], python, muster, args.only)]:
        raise LabError(f"failed: {', '.join(failed)}")


def _install(client: Client) -> Path:
    """Returns the Python that has the client."""
    base = programs.python(client.python)

    def fill(folder: Path) -> None:
        say(f"Installing {client.name} in {folder}...")
        run([base, "-m", "venv", folder])
        pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
        if client.requirements:
            run([*pip, *client.requirements])

    return cache.entry(client.name, "\n".join([str(base), *client.requirements]), fill) / "bin/python"


def _start_simulated(space: Workspace, client: Client, muster: Path) -> tuple[control_plane.Cluster, dict[str, str]]:
    """Also returns the variables that the tests get."""
    cluster = control_plane.start(space, network.loopback())
    simulated_nodes.start_kubelet(space.daemons, cluster.kubeconfig)
    for index, resources in enumerate(client.nodes):
        simulated_nodes.add(cluster.api, str(index), resources)
    crds = [PROJECT / path for path in client.crds]
    controller.start(
        space.daemons, muster, cluster.kubectl, cluster.kubeconfig, flags=client.flags, crds=crds, policy=False
    )
    return cluster, {}


def _start_real(space: Workspace, client: Client, muster: Path) -> tuple[control_plane.Cluster, dict[str, str]]:
    inside = network.isolated(space)
    cluster = control_plane.start(space, inside, next_features=True)
    real_node.start(cluster, images.spark_archives())
    run([muster, "install", "--kubeconfig", cluster.kubeconfig, "--no-controller", *client.flags])
    # Until the mutating policies have the new kinds' schemas, the API server refuses objects of those kinds.
    for sample in sorted(PROJECT.glob("samples/spark/*.yaml")):
        dry_run = shlex.join([str(cluster.kubectl), "create", "--dry-run=server", "-f", str(sample)])
        run(["timeout", "60", "sh", "-c", f"until {dry_run}; do sleep 1; done"])
    port = network.free_port()
    controller.launch(space.daemons, muster, cluster.kubeconfig, [*client.flags, f"--listen=127.0.0.1:{port}"])
    return cluster, {
        "LAB_ENTER": " ".join(inside.enter),
        "LAB_SPARK": str(spark.home(images.SPARK_VERSIONS[-1])),
        "LAB_METRICS": f"http://127.0.0.1:{port}/metrics",
        "JAVA_HOME": str(spark.java_home()),
    }


def _passes(file: Path, client: Client, python: Path, muster: Path, only: str) -> bool:
    serve.install(with_node=client.real_node, with_spark=client.real_node)
    if client.debian:
        host.install(client.debian)
    with workspace(host.claim() if client.real_node else None) as space:
        cluster, variables = (_start_real if client.real_node else _start_simulated)(space, client, muster)

        # Nothing is inherited, so a client finds neither the user's clusters nor the user's settings.
        home = space.state / "home"
        (home / ".kube").mkdir(parents=True)
        (home / ".kube/config").symlink_to(cluster.kubeconfig)
        (home / "bin").mkdir()
        for name in ("muster", "spark-submit"):
            (home / "bin" / name).symlink_to(muster)
        path = [str(home / "bin"), str(python.parent), str(cluster.kubectl.parent), os.environ.get("PATH", os.defpath)]
        env = {
            "HOME": str(home),
            "KUBECONFIG": str(cluster.kubeconfig),
            "PATH": os.pathsep.join(path),
            "PYTHONPATH": os.pathsep.join([str(LAB), str(file.parent)]),
            "PYTHONUNBUFFERED": "1",
            **variables,
        }
        command = ["env", "--chdir", home, python, "-m", "muster_lab.client_kit", file, client.name, only]
        process = spawn(command, stdout=sys.stdout, env=env)
        try:
            passed = process.wait() == 0
        finally:
            kill(process)
        space.daemons.check()
        if not passed:
            say(space.daemons.tail(controller.NAME))
        return passed


if __name__ == "__main__":
    run_command(main)
