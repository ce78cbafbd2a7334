"""A cluster's certificates, keys and admin token, and kubeconfigs that carry them."""

from __future__ import annotations

import base64
import json
import secrets
from pathlib import Path

import trustme

from muster_lab.network import API_SERVICE_ADDRESS, LOOPBACK, NODE_ADDRESS

CONTEXT = "muster-lab"
_NAMES = ("kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")


class Credentials:
    def __init__(self, state: Path) -> None:
        self.authority, self.tokens = state / "ca.crt", state / "tokens.csv"
        self.certificate, self.key = state / "api.crt", state / "api.key"
        self._token = secrets.token_hex(16)
        authority = trustme.CA(organization_name=CONTEXT)
        # rustls refuses a CA certificate as the server's own, so the server gets a leaf.
        leaf = authority.issue_cert(LOOPBACK, "localhost", NODE_ADDRESS, API_SERVICE_ADDRESS, *_NAMES)
        self.authority.write_bytes(authority.cert_pem.bytes())
        self.certificate.write_bytes(leaf.cert_chain_pems[0].bytes())
        self.key.write_bytes(leaf.private_key_pem.bytes())
        self.tokens.write_text(f"{self._token},admin,admin,system:masters\n")

    def write_kubeconfig(self, path: Path, address: str, port: int) -> Path:
        authority = base64.b64encode(self.authority.read_bytes()).decode()
        cluster = {"server": f"https://{address}:{port}", "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": CONTEXT, "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self._token}}],
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": "admin", "namespace": "default"}}],
            "current-context": CONTEXT,
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path
