"""Installs Muster's CRDs, and runs it against a cluster."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import urllib3

from muster_lab.bootstrap import PROJECT
from muster_lab.console import LabError
from muster_lab.network import LOOPBACK
from muster_lab.processes import Daemons, run

NAME = "muster"


def binary(path: Path) -> Path:
    if not path.is_file() or not os.access(path, os.X_OK):
        raise LabError(f"{path} is not an executable file")
    return path.resolve()


def start(
    daemons: Daemons,
    muster: Path,
    kubectl: Path,
    kubeconfig: Path,
    *,
    flags: Sequence[str] = (),
    crds: Sequence[Path] = (),
    policy: bool = True,
) -> int:
    """Installs the CRDs and the admission policy, and returns the controller's process id."""
    install(kubectl, crds)
    if policy:
        install_policy(kubectl)
    return launch(daemons, muster, kubeconfig, [*flags, *policy_flags(policy=policy)])


def policy_flags(*, policy: bool) -> list[str]:
    """Without the admission policy, a controller starts no work unless it is told to."""
    return [] if policy else ["--no-policy"]


def install(kubectl: Path, crds: Sequence[Path] = ()) -> None:
    """Each of `crds` takes the place of the CRD of its name in crds/."""
    names = run([kubectl, "apply", "-f", PROJECT / "crds", "-o", "name"]).split()
    for file in crds:
        # Deleted first, because an update cannot drop the version that is stored.
        run([kubectl, "delete", "--ignore-not-found", "-f", file])
        names += run([kubectl, "create", "-f", file, "-o", "name"]).split()
    established = '--for=jsonpath={.status.conditions[?(@.type=="Established")].status}=True'
    # Not --for=condition, which fails outright on a CRD whose conditions are still null.
    run([kubectl, "wait", established, "--timeout=60s", *names])


def install_policy(kubectl: Path) -> None:
    run([kubectl, "apply", "-f", PROJECT / "crds/policy"])


def launch(daemons: Daemons, muster: Path, kubeconfig: Path, flags: Sequence[str] = (), name: str = NAME) -> int:
    return daemons.start(name, [muster, "controller", *flags], {**os.environ, "KUBECONFIG": str(kubeconfig)})


def ask(port: int, path: str) -> str | None:
    """What a controller with `--listen` on this loopback port answers, if that is a success."""
    try:
        response = urllib3.request("GET", f"http://{LOOPBACK}:{port}{path}", retries=False, timeout=10)
    except urllib3.exceptions.HTTPError:
        return None
    return response.data.decode() if response.status == 200 else None
