"""Starts one real node in an isolated cluster: containerd, a kubelet, kube-proxy and DNS."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from muster_lab import host, images, programs
from muster_lab.api import ApiError
from muster_lab.console import say
from muster_lab.control_plane import Cluster
from muster_lab.credentials import CONTEXT
from muster_lab.network import BRIDGE, NODE_ADDRESS, NODE_ADDRESS_V6, POD_RANGE, POD_RANGE_V6
from muster_lab.processes import run

NAME = "lab-node"
_SOCKET = "containerd.sock"

_CONTAINERD = """\
version = 2
root = "{state}/containerd"
state = "{state}/containerd-run"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "{socket}"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
# So that the clean-up finds the pods' network namespaces; the default is the machine's /run/netns.
netns_mounts_under_state_dir = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ Root = "{state}/runc" }}
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "{state}/cni"
"""

_COREFILE = """\
.:53 {{
  bind {address}
  kubernetes cluster.local {{
    kubeconfig "{kubeconfig}" {context}
  }}
}}
"""


def start(cluster: Cluster, archives: Sequence[Path] = ()) -> None:
    """Returns once the node takes pods. It has the small images, and those in `archives`."""
    binaries, state = programs.node(), cluster.space.state
    say(f"Starting the real node {NAME}...")
    host.prepare(state)
    socket = _start_containerd(cluster)
    for archive in archives:
        load(state, archive)
    identity = [f"--kubeconfig={cluster.inner_kubeconfig}", f"--hostname-override={NAME}"]
    kubelet_flags = [
        f"--config={_write_kubelet_config(state, socket)}",
        f"--root-dir={state / 'kubelet'}",
        f"--cert-dir={state / 'kubelet-pki'}",
        f"--node-ip={NODE_ADDRESS}",
    ]
    cluster.start("kubelet", [binaries / "kubelet", *identity, *kubelet_flags])
    proxy_flags = [
        "--masquerade-all",
        # Zero leaves the machine's connection tracking settings alone.
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
    ]
    cluster.start("proxy", [binaries / "kube-proxy", *identity, *proxy_flags])
    corefile = state / "Corefile"
    corefile.write_text(_COREFILE.format(address=NODE_ADDRESS, kubeconfig=cluster.inner_kubeconfig, context=CONTEXT))
    cluster.start("dns", [binaries / "coredns", "-conf", corefile])
    cluster.space.daemons.wait_until("kubelet", lambda: _takes_pods(cluster))


def _start_containerd(cluster: Cluster) -> Path:
    state = cluster.space.state
    socket, config = state / _SOCKET, state / "containerd.toml"
    _write_cni_config(state)
    config.write_text(_CONTAINERD.format(state=state, socket=socket, pause=images.PAUSE))
    cluster.start("containerd", ["containerd", "--config", config])
    cluster.space.daemons.wait_until("containerd", socket.exists)
    for name, recipe in images.RECIPES.items():
        archive = state / f"{name}.tar"
        images.build(recipe, archive)
        load(state, archive)
    return socket


def is_running(state: Path) -> bool:
    return (state / _SOCKET).exists()


def load(state: Path, archive: Path) -> None:
    run(["ctr", "--address", state / _SOCKET, "--namespace", "k8s.io", "images", "import", archive])


def _write_cni_config(state: Path) -> None:
    ipam = {
        "type": "host-local",
        "dataDir": str(state / "ipam"),
        "routes": [{"dst": "0.0.0.0/0", "gw": NODE_ADDRESS}],
        "ranges": [
            [{"subnet": POD_RANGE, "gateway": NODE_ADDRESS}],
            [{"subnet": POD_RANGE_V6, "gateway": NODE_ADDRESS_V6}],
        ],
    }
    bridge = {"type": "bridge", "bridge": BRIDGE, "hairpinMode": True, "ipam": ipam}
    (state / "cni").mkdir()
    (state / "cni/10-bridge.conflist").write_text(
        json.dumps({"cniVersion": "0.4.0", "name": CONTEXT, "plugins": [bridge]})
    )


def _write_kubelet_config(state: Path, socket: Path) -> Path:
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{socket}",
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "failCgroupV1": False,
        "resolvConf": "",
        "clusterDNS": [NODE_ADDRESS],
        "clusterDomain": "cluster.local",
        "podLogsDir": str(state / "pod-logs"),
        "volumePluginDir": str(state / "volume-plugins"),
        "imageGCHighThresholdPercent": 100,  # a collected image could not be pulled again
        "evictionHard": {"memory.available": "100Mi"},
        # Only the cluster's own network namespace reaches the kubelet's port.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
    }
    path = state / "kubelet.json"
    path.write_text(json.dumps(config))
    return path


def _takes_pods(cluster: Cluster) -> bool:
    try:
        node = cluster.api.call("GET", f"/api/v1/nodes/{NAME}")
    except ApiError:
        return False
    ready = any(c["type"] == "Ready" and c["status"] == "True" for c in node["status"].get("conditions", []))
    return ready and not node["spec"].get("taints")
