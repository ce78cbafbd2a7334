"""Points the webhook configurations of a release at a local process, which serves the API server's certificate."""

from __future__ import annotations

import base64
import json
from pathlib import Path

from muster_lab.api import Api, Object
from muster_lab.processes import run


def read(kubectl: Path, manifests: Path) -> list[Object]:
    # kubectl prints one JSON document after another.
    text, documents = run([kubectl, "create", "--dry-run=client", "-o", "json", "-f", manifests]), []
    while text := text.lstrip():
        document, end = json.JSONDecoder().raw_decode(text)
        documents.append(document)
        text = text[end:]
    return documents


def create(api: Api, configuration: Object, port: int, authority: Path) -> None:
    bundle = base64.b64encode(authority.read_bytes()).decode()
    for hook in configuration["webhooks"]:
        # By name, because Kubeflow's Spark operator makes a certificate of its own that has no address.
        url = f"https://localhost:{port}{hook['clientConfig']['service']['path']}"
        hook["clientConfig"] = {"url": url, "caBundle": bundle}
    api.call("POST", f"/apis/{configuration['apiVersion']}/{configuration['kind'].lower()}s", configuration)
