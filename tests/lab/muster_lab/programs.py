"""Which Kubernetes programs the lab runs, and the folders that they are installed in."""

from __future__ import annotations

import os
import platform
import shutil
from pathlib import Path

from muster_lab import cache, host
from muster_lab.console import say
from muster_lab.processes import module, run

NEWEST = "1.34.3"
KUBERNETES = os.environ.get("LAB_KUBERNETES") or NEWEST
# Each tool's package on conda-forge, and its program.
_CONDA_TOOLS = {
    "actionlint": ("actionlint=1.7.12", "actionlint"),
    "cargo-deny": ("cargo-deny=0.19.0", "cargo-deny"),
    "helm": ("kubernetes-helm=4.2.0", "helm"),
    "helm3": ("kubernetes-helm=3.19.0", "helm"),
    "jq": ("jq=1.8", "jq"),
    "lychee": ("lychee=0.23.0", "lychee"),
    "mdbook": ("mdbook=0.5.2", "mdbook"),
    "tsc": ("typescript=5.9.3", "tsc"),
}
_DEBIAN_TOOLS = ("buildah", "chromium")
TOOLS = (*_CONDA_TOOLS, *_DEBIAN_TOOLS, "promtool")


def client() -> Path:
    return _install("client", f"kubernetes-client={NEWEST}")


def control_plane() -> Path:
    return _install("control-plane", f"kubernetes-server={KUBERNETES}", "etcd")


def node() -> Path:
    return _install("node", f"kubernetes-node={KUBERNETES}", "coredns")


def python(version: str) -> Path:
    return _install(f"python-{version}", f"python={version}") / "python"


def tool(name: str) -> Path:
    if name in _CONDA_TOOLS:
        package, program = _CONDA_TOOLS[name]
        return _install(name, package) / program
    if name in _DEBIAN_TOOLS:
        host.install({name: name})
        return Path(shutil.which(name) or name)
    return cache.entry(name, f"{platform.machine()} Debian", _unpack_promtool) / "usr/bin/promtool"


def _unpack_promtool(prefix: Path) -> None:
    """conda-forge's Prometheus lacks it. Debian's is only unpacked, since installing it would start a server."""
    host.require_root()
    say(f"Unpacking promtool from Debian's package in {prefix}...")
    prefix.mkdir(exist_ok=True)
    run(["apt-get", "update", "-qq"])
    # Newer releases have it in a package of its own.
    run(["env", "--chdir", prefix, "apt-get", "download", "-qq", "~n^promtool$|~n^prometheus$"])
    for package in prefix.glob("*.deb"):
        run(["dpkg-deb", "--extract", package, prefix])


def _install(name: str, *packages: str) -> Path:
    def fill(prefix: Path) -> None:
        say(f"Installing {', '.join(packages)} from conda-forge in {prefix}...")
        # In a process of its own, because the installer's threads cannot be interrupted.
        run(module("conda", prefix, cache.home() / "downloads", *packages))

    return cache.entry(name, " ".join([platform.machine(), *packages]), fill) / "bin"
