"""Runs Muster and the samples on a local control plane with simulated nodes, and shows each change of state."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import shlex
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from muster_lab import compiling, control_plane, controller, network, programs, simulated_nodes
from muster_lab.api import Object
from muster_lab.bootstrap import PROJECT
from muster_lab.console import LabError, Stopped, run_command, say
from muster_lab.processes import Daemons, kill, module, run, spawn
from muster_lab.state_feed import KINDS, StateFeed
from muster_lab.workspace import Workspace, workspace

NODES = {
    "cpu-0": {"cpu": "4", "memory": "16Gi"},
    "cpu-1": {"cpu": "4", "memory": "16Gi"},
    "gpu-0": {"cpu": "8", "memory": "32Gi", "nvidia.com/gpu": "4"},
}
PROFILE = "demo"
PATIENCE_SECONDS = 300
DASHBOARD = "dashboard"
TO_TRY = """\
  muster queues
  muster submit --image busybox --follow -- sh -c 'echo hello; sleep 5'
  muster submit --name large --image busybox --cpu 100 -- sleep 5
  muster why large
  muster list
"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="samples/demo", description=__doc__)
    parser.add_argument("--muster", type=Path, metavar="PATH", help="run this binary, and build none")
    parser.add_argument("--kubeconfig", type=Path, metavar="PATH", help="use this existing cluster instead")
    parser.add_argument(
        "--exit-when-done",
        action="store_true",
        help=f"exit once all samples are Completed; fail if one is Failed, or after {PATIENCE_SECONDS} s",
    )
    args = parser.parse_args()
    if args.kubeconfig and not args.kubeconfig.is_file():
        raise LabError(f"{args.kubeconfig} is not a file")
    if args.kubeconfig:
        muster = compiling.given_or_built(args.muster, PROFILE)
        programs.client()
    else:
        muster = _binary_and_control_plane(args.muster)

    try:
        with workspace() as space:
            kubectl, kubeconfig = _existing_cluster(space, args.kubeconfig) if args.kubeconfig else _new_cluster(space)
            say(f"Installing crds/ and starting Muster, which logs to {space.daemons.log(controller.NAME)}")
            controller.start(space.daemons, muster, kubectl, kubeconfig)
            _print_ways_in(space.daemons, muster, kubectl, kubeconfig)
            with contextlib.closing(StateFeed(kubectl)) as feed:
                began = time.monotonic()
                wrappers = _apply_samples(kubectl)
                _follow(feed, space.daemons, wrappers, began, exit_when_done=args.exit_when_done)
    except Stopped:
        say("\nStopped.")
        if args.exit_when_done:
            raise


def _binary_and_control_plane(given: Path | None) -> Path:
    """Downloads the control plane while Muster compiles."""
    installer = spawn(module("cli", "install"), stdout=subprocess.DEVNULL)
    try:
        muster = compiling.given_or_built(given, PROFILE)
        if installer.wait() != 0:
            raise LabError("could not install the control plane; the cause is above")
    finally:
        kill(installer)
    return muster


def start_cluster(
    space: Workspace, more_env: Mapping[str, str] | None = None, *, isolated: bool = False
) -> control_plane.Cluster:
    cluster = control_plane.start(space, network.isolated(space) if isolated else network.loopback(), more_env=more_env)
    simulated_nodes.start_kubelet(space.daemons, cluster.kubeconfig)
    for suffix, resources in NODES.items():
        simulated_nodes.add(cluster.api, suffix, resources)
        size = " ".join(f"{name}={amount}" for name, amount in resources.items())
        say(f"  simulated node {simulated_nodes.PREFIX}{suffix}: {size}")
    return cluster


def _new_cluster(space: Workspace) -> tuple[Path, Path]:
    cluster = start_cluster(space)
    return cluster.kubectl, cluster.kubeconfig


def _existing_cluster(space: Workspace, kubeconfig: Path) -> tuple[Path, Path]:
    kubectl = space.kubectl(kubeconfig.resolve())
    context = run([kubectl, "config", "current-context"]).strip()
    removal = shlex.join(["kubectl", f"--kubeconfig={kubeconfig}", "delete", "-n", "default", "-f"])
    say(
        f"Using the context {context} of {kubeconfig}.\n"
        "This installs the CRDs in crds/ and the admission policy in crds/policy/, replacing any of the same name,\n"
        "and applies samples/*.yaml in the namespace default. Muster runs on this machine and acts on every wrapper\n"
        "in the cluster. At the end Muster stops, and all the rest stays. To remove the samples, run this\n"
        f"while Muster still runs: {removal} {shlex.quote(str(PROJECT / 'samples'))}"
    )
    return kubectl, kubeconfig.resolve()


def _print_ways_in(daemons: Daemons, muster: Path, kubectl: Path, kubeconfig: Path) -> None:
    def address() -> str:
        found = re.search(r"http://\S+(?=\s)", daemons.log(DASHBOARD).read_text())
        return found[0] if found else ""

    daemons.start(DASHBOARD, [muster, "ui", "--port=0"], {**os.environ, "KUBECONFIG": str(kubeconfig)})
    daemons.wait_until(DASHBOARD, lambda: bool(address()))
    for name in ("muster", "kubectl-muster"):
        (kubectl.parent / name).symlink_to(muster)
    export = f'export KUBECONFIG={shlex.quote(str(kubeconfig))} PATH={shlex.quote(str(kubectl.parent))}:"$PATH"'
    print(f"\nThe dashboard is at {address()}\n")
    print(f"To use muster and kubectl in another terminal:\n\n  {export}\n{TO_TRY}", flush=True)


def _apply_samples(kubectl: Path) -> dict[str, str]:
    """Returns the names of the samples' wrappers, by UID."""
    applied: list[Object] = []
    for sample in sorted(PROJECT.glob("samples/*.yaml")):
        say(f"Applying {sample.relative_to(PROJECT)}")
        result = json.loads(run([kubectl, "apply", "--namespace=default", "-f", sample, "-o", "json"]))
        applied += result.get("items", [result])
    wrappers = {item["metadata"]["uid"]: item["metadata"]["name"] for item in applied if item["kind"] in KINDS}
    if not wrappers:
        raise LabError("samples/*.yaml holds no wrapper")
    return wrappers


def _follow(feed: StateFeed, daemons: Daemons, wrappers: dict[str, str], began: float, *, exit_when_done: bool) -> None:
    name_width = max(len("NAME"), *map(len, wrappers.values()))

    def row(elapsed: str, kind: str, name: str, state: str, message: str) -> None:
        print(f"{elapsed:>7}  {kind:<10}  {name:<{name_width}}  {state:<21}  {message}".rstrip(), flush=True)

    print()
    row("TIME", "KIND", "NAME", "STATE", "MESSAGE")
    announced = False
    while True:
        daemons.check()
        if change := feed.next(0.2):
            row(f"{change.at - began:.1f}s", change.kind, change.name, change.state, " ".join(change.message.split()))
            if exit_when_done and change.uid in wrappers and change.state == "Failed":
                raise LabError(f"{change.name} failed: {change.message}")
        left = [name for uid, name in wrappers.items() if feed.states.get(uid) != "Completed"]
        if not left and not announced:
            announced = True
            print(f"\nAll {len(wrappers)} samples are Completed.", flush=True)
            if exit_when_done:
                return
            print("Muster and the cluster stay usable until Ctrl-C.\n", flush=True)
        if exit_when_done and time.monotonic() - began > PATIENCE_SECONDS:
            late = ", ".join(left)
            raise LabError(f"not Completed after {PATIENCE_SECONDS} s: {late}. {daemons.tail(controller.NAME)}")


if __name__ == "__main__":
    run_command(main)
