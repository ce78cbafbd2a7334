"""Runs a Kueue 0.19 that you already have beside a running cluster, until stdin closes.

It has its webhooks, and its integrations for Jobs, pods and AppWrappers. One line is printed once it answers.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from muster_lab import webhooks
from muster_lab.api import Api, ApiError, Object
from muster_lab.console import LabError, Stopped
from muster_lab.network import LOOPBACK, free_port
from muster_lab.processes import Daemons, run
from muster_lab.serve import stop_when_stdin_closes

NAME = "kueue"
JOBS, PODS, APP_WRAPPERS = "batch/job", "pod", "workload.codeflare.dev/appwrapper"
_WORKERS = {
    "Job.batch": 5,
    "Workload.kueue.x-k8s.io": 10,
    "LocalQueue.kueue.x-k8s.io": 5,
    "ClusterQueue.kueue.x-k8s.io": 5,
}
_TUNED_WORKERS = {"Job.batch": 20, "Workload.kueue.x-k8s.io": 20}
_CERTIFICATES = "kueue/metrics/certs"
# Kueue reads its certificates from a fixed folder of /etc, so it gets an /etc of its own.
_WITH_OWN_ETC = ("unshare", "--map-root-user", "--mount", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"')


def check_paths(binary: Path, config: Path) -> None:
    """`config` is the config/ folder of the same Kueue release as `binary`."""
    components = config / "components"
    if not os.access(binary, os.X_OK):
        raise LabError(f"{binary} is not a program")
    if not (components / "crd/bases").is_dir():
        raise LabError(f"{config} is not Kueue's config/ folder: it has no components/crd/bases")


def serve(state: Path, binary: Path, config: Path) -> None:
    """`state` is the cluster's folder."""
    check_paths(binary, config)
    daemons = Daemons(state)
    try:
        with contextlib.suppress(Stopped):
            threading.Thread(target=stop_when_stdin_closes, daemon=True).start()
            start(daemons, state, binary, config, [JOBS, PODS, APP_WRAPPERS])
            print("ready", flush=True)
            while True:
                daemons.check()
                time.sleep(0.5)
    finally:
        daemons.stop()


def start(
    daemons: Daemons, state: Path, binary: Path, config: Path, frameworks: Sequence[str], *, tuned: bool = False
) -> int:
    """Returns its process id, once it answers."""
    components = config / "components"
    groups = ["kueue.x-k8s.io", *(name.rpartition("/")[0] for name in frameworks)]
    kubectl, port, api = state / "bin/kubectl", free_port(), Api(state / "kubeconfig")
    certificates = state / "etc" / _CERTIFICATES
    certificates.mkdir(parents=True, exist_ok=True)
    shutil.copy(state / "api.crt", certificates / "tls.crt")
    shutil.copy(state / "api.key", certificates / "tls.key")

    run([kubectl, "apply", "--server-side", "-f", components / "crd/bases"])
    kinds = len(list((components / "crd/bases").glob("*.yaml")))
    listing = [kubectl, "api-resources", "--api-group=kueue.x-k8s.io", "--output=name"]
    daemons.log(NAME).touch()
    daemons.wait_until(NAME, lambda: len(run(listing).split()) >= kinds)
    for configuration in webhooks.read(kubectl, components / "webhook/manifests.yaml"):
        hooks = [hook for hook in configuration["webhooks"] if hook["rules"][0]["apiGroups"][0] in groups]
        webhooks.create(api, {**configuration, "webhooks": hooks}, port, state / "ca.crt")

    (state / "kueue.json").write_text(json.dumps(_settings(port, certificates, frameworks, tuned=tuned)))
    gates = f"VisibilityOnDemand=false,DisableWaitForPodsReady={str(tuned).lower()}"
    flags = ["--config", state / "kueue.json", "--feature-gates", gates]
    env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(state), "KUBECONFIG": str(state / "kubeconfig")}
    pid = daemons.start(NAME, [*_WITH_OWN_ETC, state / "etc", binary.resolve(), *flags], env)
    daemons.wait_until(NAME, lambda: _webhooks_answer(api))
    return pid


def _settings(port: int, certificates: Path, frameworks: Sequence[str], *, tuned: bool) -> Object:
    """Unless it is tuned, the rate limits and the numbers of workers are those that Kueue ships with."""
    workers = {**_WORKERS, **(_TUNED_WORKERS if tuned else {})}
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "metrics": {"bindAddress": "0"},
        "health": {"healthProbeBindAddress": "0"},
        "webhook": {"host": LOOPBACK, "port": port, "certDir": str(certificates)},
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"qps": -1 if tuned else 300, "burst": 500},
        "controller": {"groupKindConcurrency": workers},
        "integrations": {"frameworks": list(frameworks)},
    }


def _webhooks_answer(api: Api) -> bool:
    flavor = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor", "metadata": {"name": "probe"}}
    try:
        answer = api.call("POST", "/apis/kueue.x-k8s.io/v1beta2/resourceflavors?dryRun=All", flavor)
    except ApiError:
        return False
    return "finalizers" in answer["metadata"]  # which its webhook adds
