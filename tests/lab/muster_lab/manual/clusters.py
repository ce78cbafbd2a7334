"""The three kinds of cluster on which pages are followed."""

from __future__ import annotations

import os
import re
import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from muster_lab import control_plane, demo, images, muster_image, network, programs, real_node
from muster_lab.bootstrap import PROJECT
from muster_lab.console import say
from muster_lab.neighbours import originals, runner
from muster_lab.processes import module, run
from muster_lab.workspace import Workspace

_DEMO = "demo"
_OWN_NAMESPACES = "default,kube-system,kube-public,kube-node-lease,muster-system"


@dataclass(frozen=True)
class Access:
    """`programs` is the folder that has the cluster's kubectl, and muster."""

    kubeconfig: Path
    programs: Path
    has_real_operator: bool = False

    def env(self) -> dict[str, str]:
        folders = [self.programs, *(programs.tool(name).parent for name in ("helm", "jq"))]
        path = os.pathsep.join([*map(str, folders), os.defpath])
        env = {"KUBECONFIG": str(self.kubeconfig), "PATH": path, "LANG": "C.UTF-8", **control_plane.TEST_ENV}
        return env | ({"REAL_OPERATOR": "true"} if self.has_real_operator else {})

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


def start_empty(space: Workspace, muster: Path, page: Path) -> Access:
    """The demo's nodes, with nothing installed. Once a page installs Muster, its pods run as local processes.

    A page that moves from an operator gets the real one, if that operator's variable is set.
    """
    operator = page.stem.removeprefix("move-from-")
    is_real = operator in originals.RECIPES and bool(os.environ.get(runner.variable(operator)))
    if operator in originals.RECIPES and not is_real:
        say(f"Skipped: the real operator for {page.name}, which gets a stand-in. It needs {runner.variable(operator)}.")
    cluster = demo.start_cluster(space, control_plane.TEST_ENV, isolated=is_real)
    space.daemons.start("controller-pods", module("simulated_controller", cluster.kubeconfig, muster))
    if is_real:
        space.daemons.start(operator, module("neighbours.runner", space.state, operator))
        space.daemons.wait_until(operator, lambda: "ready" in space.daemons.log(operator).read_text().split())
    return replace(_access(cluster, muster), has_real_operator=is_real)


def start_real(space: Workspace, muster: Path) -> Access:
    """The real node with the newer Spark image, and Muster from the chart."""
    cluster = control_plane.start(space, network.isolated(space), more_env=control_plane.TEST_ENV)
    real_node.start(cluster, [images.spark_archives()[-1], muster_image.archive(muster, space.state)])
    repository, tag = muster_image.TAG.split(":")
    install = ["install", "muster", PROJECT / "charts/muster", f"--set=image.repository={repository},image.tag={tag}"]
    place = [f"--kubeconfig={cluster.kubeconfig}", "--namespace=muster-system", "--create-namespace"]
    run([programs.tool("helm"), *install, *place, "--wait"])
    return _access(cluster, muster)
