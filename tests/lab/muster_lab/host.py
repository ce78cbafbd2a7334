"""What a real node changes on the machine, and how it is undone. A change is recorded before it is made."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import psutil

from muster_lab import cache
from muster_lab.console import LabError, say
from muster_lab.processes import run

DEBIAN_PACKAGES = {
    "buildah": "buildah",
    "busybox-static": "/bin/busybox",
    "conntrack": "conntrack",
    "containerd": "containerd",
    "containernetworking-plugins": "/usr/lib/cni/bridge",
    "iproute2": "ip",
    "iptables": "iptables",
    "runc": "runc",
}
# The kubelet sets these for the whole machine.
SYSCTLS = (
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
)
_PROC_SYS = Path("/proc/sys")
_RECORD = "sysctls.json"


def require_root() -> None:
    if os.geteuid() != 0:
        raise LabError("--real-node needs root: it starts a kubelet, which changes the machine's kernel settings")


def install(packages: Mapping[str, str] = DEBIAN_PACKAGES) -> None:
    """Takes Debian's packages, each with a program that it has."""
    require_root()
    # By program and not by package, so that a containerd from another source is not replaced.
    if all(map(shutil.which, packages.values())):
        return
    with cache.lock(cache.home() / "apt.lock", "Waiting for another process that is installing Debian packages..."):
        missing = [package for package, program in packages.items() if not shutil.which(program)]
        if not missing:
            return
        if not shutil.which("apt-get"):
            raise LabError(f"--real-node needs Debian or Ubuntu, to install {', '.join(missing)}")
        say(f"Installing {', '.join(missing)} with apt-get...")
        env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        run(["apt-get", "update", "-qq"], env)
        run(["apt-get", "install", "-qqy", "--no-install-recommends", *missing], env)


def claim() -> IO[str]:
    """Take the machine-wide right to run a kubelet: two would fight over the kubepods cgroup."""
    lock = cache.lock(Path("/run/lock/muster-lab-node"), "Waiting for another cluster's real node to stop...")
    for process in psutil.process_iter(["name", "status"]):
        if process.info["name"] == "kubelet" and process.info["status"] != psutil.STATUS_ZOMBIE:
            raise LabError(f"this machine already runs a kubelet (process {process.pid})")
    return lock


def namespace(state: Path) -> Path:
    return Path("/run/netns") / state.name


def add_namespace(state: Path) -> None:
    if os.geteuid() != 0:
        raise LabError("an isolated cluster needs root, to add a network namespace")
    run(["ip", "netns", "add", namespace(state).name])


def prepare(state: Path) -> None:
    """Record what `restore` needs to undo a kubelet's changes."""
    (state / _RECORD).write_text(json.dumps({name: (_PROC_SYS / name).read_text() for name in SYSCTLS}))


def restore(state: Path) -> None:
    if namespace(state).exists():
        _kill_processes(namespace(state).name)
        run(["ip", "netns", "delete", namespace(state).name])
    if not (state / _RECORD).exists():
        return
    for name, value in json.loads((state / _RECORD).read_text()).items():
        if (_PROC_SYS / name).read_text() != value:
            (_PROC_SYS / name).write_text(value)
    _remove_strays(state)
    mounts = (line.split()[1].replace("\\040", " ") for line in Path("/proc/mounts").read_text().splitlines())
    for mount in sorted((mount for mount in mounts if mount.startswith(f"{state}/")), reverse=True):
        run(["umount", "--lazy", mount])
    _remove_cgroups()


def _kill_processes(name: str) -> None:
    """Whatever is in the cluster's own namespace was started by it, and containers are children of their shims."""
    while pids := run(["ip", "netns", "pids", name]).split():
        doomed: list[psutil.Process] = []
        for pid in pids:
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(int(pid))
                doomed += [*process.children(recursive=True), process]
        for process in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.1)


def _remove_strays(state: Path) -> None:
    """Remove this cluster's files from folders whose place cannot be configured."""
    for bundle in state.glob("containerd-run/io.containerd.runtime.v2.task/*/*"):
        with contextlib.suppress(FileNotFoundError):
            Path((bundle / "address").read_text().removeprefix("unix://")).unlink()
        for result in Path("/var/lib/cni/results").glob(f"*-{bundle.name}-*"):
            result.unlink()
    Path("/var/lib/kubelet/device-plugins/kubelet.sock").unlink(missing_ok=True)
    for link in Path("/var/log/containers").glob("*.log"):
        if link.is_symlink() and state in link.readlink().parents:
            link.unlink()


def _remove_cgroups() -> None:
    root = Path("/sys/fs/cgroup")
    for _attempt in range(50):  # a cgroup is busy until its killed processes are gone
        trees = [*root.glob("kubepods"), *root.glob("*/kubepods")]
        if not trees:
            return
        for tree in trees:
            for folder, _, _ in os.walk(tree, topdown=False):
                with contextlib.suppress(OSError):
                    Path(folder).rmdir()
        time.sleep(0.1)
    say("warning: the kubepods cgroup is still in use, and stays")
