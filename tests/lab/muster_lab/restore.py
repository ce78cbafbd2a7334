"""Writes objects straight into etcd, so that they keep their UIDs, times, generations and status."""

from __future__ import annotations

import base64
import json
from pathlib import Path

import urllib3

from muster_lab.api import Object
from muster_lab.console import LabError
from muster_lab.network import LOOPBACK
from muster_lab.processes import Daemons

_BUILT_IN_GROUPS = ("", "apps", "batch", "policy", "networking.k8s.io", "scheduling.k8s.io")
_IRREGULAR = {"Node": "minions", "Service": "services/specs", "Ingress": "ingress"}


def _key(stored: Object) -> str:
    group, kind, meta = stored["apiVersion"].rpartition("/")[0], stored["kind"], stored["metadata"]
    plural = kind.lower() + ("es" if kind.endswith("s") else "s")
    prefix = _IRREGULAR.get(kind, plural) if group in _BUILT_IN_GROUPS else f"{group}/{plural}"
    return "/".join(filter(None, ["/registry", prefix, meta.get("namespace"), meta["name"]]))


def _entries(file: Path) -> dict[str, str]:
    try:
        return {_key(json.loads(line)): line for line in file.read_text().splitlines()}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise LabError(f"{file} does not hold one Kubernetes object a line, as JSON: {error!r}") from error


def load(file: Path, daemons: Daemons, etcd_port: int) -> None:
    """The API server reads JSON whatever format it writes."""
    etcd = urllib3.HTTPConnectionPool(LOOPBACK, etcd_port, retries=False, timeout=60)

    def is_up() -> bool:
        try:
            return etcd.request("GET", "/health").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    daemons.wait_until("etcd", is_up)
    for key, text in _entries(file).items():
        body = {"key": base64.b64encode(key.encode()).decode(), "value": base64.b64encode(text.encode()).decode()}
        response = etcd.request("POST", "/v3/kv/put", json=body)
        if response.status != 200:
            raise LabError(f"etcd did not store {key}: {response.data.decode()}")
