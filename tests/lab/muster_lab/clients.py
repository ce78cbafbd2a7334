"""Installs real clients from PyPI, and runs the tests of each against Muster on a control plane of its own."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
from pathlib import Path

from muster_lab import cache, compiling, control_plane, controller, network, programs, serve, simulated_nodes
from muster_lab.bootstrap import LAB, PROJECT
from muster_lab.client_kit import Client
from muster_lab.console import LabError, run_command, say
from muster_lab.processes import kill, run, spawn
from muster_lab.workspace import workspace


def main() -> None:
    files = sorted(PROJECT.glob("tests/clients/*_client.py"))
    known = {client.name: (file, client) for file in files for client in runpy.run_path(str(file))["CLIENTS"]}
    parser = argparse.ArgumentParser(prog="tests/clients/run", description=__doc__)
    parser.add_argument("clients", nargs="*", metavar="CLIENT", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--muster", type=Path, metavar="PATH", help="run this binary, and build none")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the tests whose names contain this")
    parser.add_argument("--install", action="store_true", help="only install the clients")
    args = parser.parse_args()
    if unknown := [name for name in args.clients if name not in known]:
        parser.error(f"no client is named {unknown[0]}; there are {', '.join(known)}")

    pythons = {name: _install(known[name][1]) for name in args.clients or known}
    if args.install:
        return
    muster = compiling.given_or_built(args.muster)
    serve.install(with_node=False)
    if failed := [name for name, python in pythons.items() if not _passes(*known[name], python, muster, args.only)]:
        raise LabError(f"failed: {', '.join(failed)}")


def _install(client: Client) -> Path:
    """Returns the Python that has the client."""
    base = programs.python(client.python)

    def fill(folder: Path) -> None:
        say(f"Installing {client.name} in {folder}...")
        run([base, "-m", "venv", folder])
        pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
        run([*pip, *client.requirements])

    return cache.entry(client.name, "\n".join([str(base), *client.requirements]), fill) / "bin/python"


def _passes(file: Path, client: Client, python: Path, muster: Path, only: str) -> bool:
    with workspace() as space:
        cluster = control_plane.start(space, network.loopback())
        simulated_nodes.start_kubelet(space.daemons, cluster.kubeconfig)
        for index, resources in enumerate(client.nodes):
            simulated_nodes.add(cluster.api, str(index), resources)
        crds = [PROJECT / path for path in client.crds]
        controller.start(
            space.daemons, muster, cluster.kubectl, cluster.kubeconfig, flags=client.flags, crds=crds, policy=False
        )

        # Nothing is inherited, so a client finds neither the user's clusters nor the user's settings.
        home = space.state / "home"
        (home / ".kube").mkdir(parents=True)
        (home / ".kube/config").symlink_to(cluster.kubeconfig)
        path = [str(python.parent), str(cluster.kubectl.parent), os.environ.get("PATH", os.defpath)]
        env = {
            "HOME": str(home),
            "KUBECONFIG": str(cluster.kubeconfig),
            "PATH": os.pathsep.join(path),
            "PYTHONPATH": str(LAB),
            "PYTHONUNBUFFERED": "1",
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
