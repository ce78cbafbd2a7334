"""The three kinds of cluster on which pages are followed."""

from __future__ import annotations

import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from muster_lab import control_plane, demo, images, muster_image, network, programs, real_node
from muster_lab.bootstrap import PROJECT
from muster_lab.processes import module, run
from muster_lab.workspace import Workspace

_DEMO = "demo"
_OWN_NAMESPACES = "default,kube-system,kube-public,kube-node-lease,muster-system"


@dataclass(frozen=True)
class Access:
    """`programs` is the folder that has the cluster's kubectl, and muster."""

    kubeconfig: Path
    programs: Path

    def env(self) -> dict[str, str]:
        folders = [self.programs, *(programs.tool(name).parent for name in ("helm", "jq"))]
        path = os.pathsep.join([*map(str, folders), os.defpath])
        return {"KUBECONFIG": str(self.kubeconfig), "PATH": path, "LANG": "C.UTF-8", **control_plane.TEST_ENV}

    def reset(self) -> None:
        """Removes what a page has left. The queues of the samples stay, as they do in the demo."""
        kubectl = self.programs / "kubectl"
        kinds = run([kubectl, "api-resources", "--categories=muster", "--namespaced", "--output=name"]).split()
        run([kubectl, "delete", ",".join(kinds), "--all", "--all-namespaces", "--cascade=foreground"])
        others = f"--selector=kubernetes.io/metadata.name notin ({_OWN_NAMESPACES})"
        run([kubectl, "delete", "namespaces", others])
        queues = run([kubectl, "get", "queues.muster.dev", "--output=name"]).split()
        if made := [queue for queue in queues if "/root.samples" not in queue]:
            run([kubectl, "delete", *made])


def start_demo(space: Workspace, muster: Path, *, until_completed: bool) -> Access:
    """Runs samples/demo itself, and takes the `export` line that it prints."""
    log = space.daemons.log(_DEMO)
    space.daemons.start(_DEMO, [sys.executable, PROJECT / "samples/demo", "--muster", muster])
    wanted = "samples are Completed." if until_completed else "MESSAGE"
    space.daemons.wait_until(_DEMO, lambda: wanted in log.read_text(), demo.PATIENCE_SECONDS)
    kubeconfig, path = (one.partition("=")[2] for one in shlex.split(re.findall("export (.*)", log.read_text())[0]))
    return Access(Path(kubeconfig), Path(path.removesuffix(":$PATH")))


def _access(cluster: control_plane.Cluster, muster: Path) -> Access:
    (cluster.kubectl.parent / "muster").symlink_to(muster)
    return Access(cluster.kubeconfig, cluster.kubectl.parent)


def start_empty(space: Workspace, muster: Path) -> Access:
    """The demo's nodes, with nothing installed. Once a page installs Muster, its pods run as local processes."""
    cluster = demo.start_cluster(space, control_plane.TEST_ENV)
    space.daemons.start("controller-pods", module("simulated_controller", cluster.kubeconfig, muster))
    return _access(cluster, muster)


def start_real(space: Workspace, muster: Path) -> Access:
    """The real node with the newer Spark image, and Muster from the chart."""
    cluster = control_plane.start(space, network.isolated(space), more_env=control_plane.TEST_ENV)
    real_node.start(cluster, [images.spark_archives()[-1], muster_image.archive(muster, space.state)])
    repository, tag = muster_image.TAG.split(":")
    install = ["install", "muster", PROJECT / "charts/muster", f"--set=image.repository={repository},image.tag={tag}"]
    place = [f"--kubeconfig={cluster.kubeconfig}", "--namespace=muster-system", "--create-namespace"]
    run([programs.tool("helm"), *install, *place, "--wait"])
    return _access(cluster, muster)
