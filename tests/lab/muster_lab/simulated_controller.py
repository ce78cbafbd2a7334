"""Runs each of Muster's own pods on a simulated node as a local process, with the pod's flags and service account.

python -m muster_lab.simulated_controller KUBECONFIG MUSTER
"""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

from muster_lab.api import Api, ApiError, Object
from muster_lab.console import run_command, say
from muster_lab.processes import spawn


def _start(api: Api, kubeconfig: Path, muster: Path, pod: Object) -> subprocess.Popen[str]:
    namespace, spec = pod["metadata"]["namespace"], pod["spec"]
    account = f"/api/v1/namespaces/{namespace}/serviceaccounts/{spec['serviceAccountName']}"
    config = json.loads(kubeconfig.read_text())
    config["users"][0]["user"] = {"token": api.call("POST", f"{account}/token", {"spec": {}})["status"]["token"]}
    config["contexts"][0]["context"]["namespace"] = namespace
    own = kubeconfig.with_name(f"kubeconfig-{pod['metadata']['uid']}")
    own.write_text(json.dumps(config))
    # The replicas share this machine's ports.
    flags = [flag for flag in spec["containers"][0]["args"] if not flag.startswith("--listen=")]
    return spawn([muster, *flags], stdout=sys.stdout, env={"KUBECONFIG": str(own)})


def main() -> None:
    kubeconfig, muster = map(Path, sys.argv[1:])
    api = Api(kubeconfig)
    running: dict[str, subprocess.Popen[str]] = {}
    for event, pod in api.watch("/api/v1/pods"):
        metadata = pod["metadata"]
        if metadata.get("labels", {}).get("app.kubernetes.io/name") != "muster":
            continue
        if event == "DELETED" or "deletionTimestamp" in metadata:
            if process := running.pop(metadata["uid"], None):
                process.terminate()
                process.wait()
        elif metadata["uid"] not in running:
            try:
                running[metadata["uid"]] = _start(api, kubeconfig, muster, pod)
            except ApiError as error:  # its account is gone, and so it could not have started
                say(f"{metadata['name']}: {error}")


if __name__ == "__main__":
    run_command(main)
