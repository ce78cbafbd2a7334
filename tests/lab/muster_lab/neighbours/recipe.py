"""How to run one neighbour: what to install in the cluster, and which programs to start."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from muster_lab.api import Object

# A program has a /tmp of its own, which holds these and the recipe's `files`.
KUBECONFIG = "/tmp/kubeconfig"
CERTIFICATES = "/tmp/k8s-webhook-server/serving-certs"  # where controller-runtime looks by default
RELEASE = "/tmp/release"


@dataclass(frozen=True)
class Webhooks:
    manifests: str  # a file of the release
    port: int
    # The release adds a selector for this label to its webhooks for pods.
    pod_label: str = ""
    # The name of each configuration, with {kind} for "mutating" or "validating".
    name: str = ""


@dataclass(frozen=True)
class Recipe:
    """Paths are relative to the release's source folder."""

    crds: Sequence[str]  # patterns
    commands: Sequence[Sequence[str]]
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, object] = field(default_factory=dict)  # written as JSON
    # Files of the release, and objects, that are applied before the programs start.
    manifests: Sequence[str] = ()
    objects: Sequence[Object] = ()
    webhooks: Webhooks | None = None
    # On the real node, this one of `images.PYTHON_PACKAGES` is loaded.
    image: str = ""
    # It gets SPARK_HOME and JAVA_HOME for this release of Spark.
    spark: str = ""
    # One for each command, which then runs only while the cluster has a pod whose name starts with this.
    pods: Sequence[str] = ()


def namespace(name: str) -> Object:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def core_object(kind: str, place: str, name: str, data: Mapping[str, str] | None = None) -> Object:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"namespace": place, "name": name}, "data": data or {}}
