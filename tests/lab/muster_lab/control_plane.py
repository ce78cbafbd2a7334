"""Starts a real etcd, API server, controller manager and scheduler."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from muster_lab import programs, restore
from muster_lab.api import Api
from muster_lab.console import say
from muster_lab.credentials import Credentials
from muster_lab.network import LOOPBACK, SERVICE_RANGE, Network
from muster_lab.processes import Command
from muster_lab.workspace import Workspace

CLIENT_QPS = 500
# Tests are short of CPU, not of memory, so the control plane collects its garbage less often.
TEST_ENV = {"GOGC": "400", "GOMEMLIMIT": "1500MiB"}

# These are off in the lab's Kubernetes, and on from 1.36.
_NEXT_GATES = "--feature-gates=MutatingAdmissionPolicy=true,DRAExtendedResource=true"
_NEXT_APIS = "--runtime-config=admissionregistration.k8s.io/v1beta1=true"


@dataclass(frozen=True)
class Cluster:
    space: Workspace
    network: Network
    api: Api
    kubectl: Path
    kubeconfig: Path
    inner_kubeconfig: Path  # for programs that run in the cluster's network
    more_env: Mapping[str, str]

    def start(self, name: str, command: Command) -> None:
        # Nothing is inherited: a user's ETCD_* or proxy variables would reconfigure these programs.
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(self.space.state), **self.more_env}
        self.space.daemons.start(name, [*self.network.enter, *command], env)


def start(
    space: Workspace,
    network: Network,
    *,
    fsync: bool = False,
    api_only: bool = False,
    next_features: bool = False,
    stock_rate_limits: bool = False,
    more_api_flags: Sequence[str] = (),
    more_manager_flags: Sequence[str] = (),
    more_env: Mapping[str, str] | None = None,
    stored: Path | None = None,
) -> Cluster:
    """Returns once pods can be created in the namespace `default`, or with `api_only` once the API server is ready."""
    binaries, state = programs.control_plane(), space.state
    next_features = next_features or bool(os.environ.get("LAB_NEXT"))
    gates = [f"--feature-gates={names}"] if (names := os.environ.get("LAB_GATES")) else []
    keys = Credentials(state)
    kubeconfig = keys.write_kubeconfig(state / "kubeconfig", LOOPBACK, network.outside_port)
    inner = keys.write_kubeconfig(state / "inner-kubeconfig", network.address, network.api_port)
    cluster = Cluster(space, network, Api(kubeconfig), space.kubectl(kubeconfig), kubeconfig, inner, more_env or {})
    say(f"Starting Kubernetes {programs.KUBERNETES} in {state}...")

    etcd, peer = (f"http://{LOOPBACK}:{port}" for port in (network.etcd_port, network.etcd_peer_port))
    etcd_flags = [
        f"--data-dir={state / 'etcd'}",
        f"--listen-client-urls={etcd}",
        f"--advertise-client-urls={etcd}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
        f"--quota-backend-bytes={4 << 30}",
        f"--unsafe-no-fsync={str(not fsync).lower()}",
    ]
    cluster.start("etcd", [binaries / "etcd", *etcd_flags])
    if stored:
        restore.load(stored, space.daemons, network.etcd_port)

    api_flags = [
        f"--etcd-servers={etcd}",
        f"--bind-address={network.address}",
        f"--advertise-address={network.address}",
        f"--secure-port={network.api_port}",
        # A Service may not have a loopback endpoint.
        f"--endpoint-reconciler-type={'none' if network.address == LOOPBACK else 'lease'}",
        # WatchList needs a newer etcd than conda-forge's; left on, watches without a version get a 500.
        "--feature-gates=WatchList=false",
        f"--service-cluster-ip-range={SERVICE_RANGE}",
        f"--tls-cert-file={keys.certificate}",
        f"--tls-private-key-file={keys.key}",
        f"--token-auth-file={keys.tokens}",
        "--authorization-mode=RBAC",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={keys.key}",
        f"--service-account-signing-key-file={keys.key}",
    ]
    if gates:
        api_flags += [*gates, "--runtime-config=api/all=true"]
    if next_features:
        api_flags += [_NEXT_GATES, _NEXT_APIS]
    cluster.start("apiserver", [binaries / "kube-apiserver", *api_flags, *more_api_flags])
    space.daemons.wait_until("apiserver", lambda: cluster.api.answers("/readyz"))
    if api_only:
        return cluster

    client_flags = [f"--kubeconfig={inner}", "--leader-elect=false", "--secure-port=0", *gates]
    if next_features:
        client_flags.append(_NEXT_GATES)
    if not stock_rate_limits:
        client_flags += [f"--kube-api-qps={CLIENT_QPS}", f"--kube-api-burst={CLIENT_QPS}"]
    manager_flags = [
        "--node-monitor-grace-period=24h",  # simulated nodes send no heartbeats
        f"--service-account-private-key-file={keys.key}",
        f"--root-ca-file={keys.authority}",
        f"--flex-volume-plugin-dir={state / 'volume-plugins'}",  # it creates this folder, by default under /usr
        *more_manager_flags,
    ]
    cluster.start("controller-manager", [binaries / "kube-controller-manager", *client_flags, *manager_flags])
    cluster.start("scheduler", [binaries / "kube-scheduler", *client_flags])
    account = "/api/v1/namespaces/default/serviceaccounts/default"
    space.daemons.wait_until("controller-manager", lambda: cluster.api.answers(account))
    return cluster
