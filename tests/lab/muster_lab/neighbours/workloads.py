"""The operators whose objects Muster wraps or queues."""

from __future__ import annotations

from muster_lab.api import Object
from muster_lab.neighbours.recipe import KUBECONFIG, Recipe, Webhooks, core_object, namespace
from muster_lab.network import LOOPBACK

_MANAGER = ("bin/manager", "--config=/tmp/config.json")


def _config(group: str, port: int, certificates: str = "internalCertManagement") -> dict[str, Object]:
    config = {
        "apiVersion": f"config.{group}/v1alpha1",
        "kind": "Configuration",
        "leaderElection": {"leaderElect": False},
        "metrics": {"bindAddress": "0"},
        "health": {"healthProbeBindAddress": "0"},
        "webhook": {"host": LOOPBACK, "port": port},
        certificates: {"enable": False},
    }
    return {"config.json": config}


RECIPES = {
    "jobset": Recipe(
        crds=["config/components/crd/bases/*.yaml"],
        commands=[[*_MANAGER, "--metrics-bind-address=0"]],
        files=_config("jobset.x-k8s.io", 9441),
        webhooks=Webhooks("config/components/webhook/manifests.yaml", 9441, "jobset.sigs.k8s.io/jobset-name"),
    ),
    "lws": Recipe(
        crds=["config/crd/bases/*.yaml"],
        commands=[_MANAGER],
        files=_config("lws.x-k8s.io", 9442),
        webhooks=Webhooks("config/webhook/manifests.yaml", 9442, "leaderworkerset.sigs.k8s.io/name"),
    ),
    "kuberay": Recipe(
        crds=["ray-operator/config/crd/bases/*.yaml"],
        commands=[
            ["bin/manager", "--enable-leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=0"]
        ],
        image="ray",
    ),
    "training-operator": Recipe(
        crds=["manifests/base/crds/kubeflow.org_*.yaml"],
        commands=[
            [
                "bin/manager",
                "--metrics-bind-address=0",
                "--health-probe-bind-address=0",
                "--webhook-server-port=9444",
                "--pytorch-init-container-image=lab.local/pytorch:1",
            ]
        ],
        # It insists on making certificates of its own, which nothing uses.
        objects=[namespace("kubeflow"), core_object("Secret", "kubeflow", "training-operator-webhook-cert")],
        webhooks=Webhooks("manifests/base/webhook/manifests.yaml", 9444),
        image="pytorch",
    ),
    "trainer": Recipe(
        crds=["manifests/base/crds/trainer.*.yaml"],
        commands=[_MANAGER],
        files=_config("trainer.kubeflow.org", 9445, "certManagement"),
        manifests=["manifests/base/runtimes/torch_distributed.yaml"],
        webhooks=Webhooks("manifests/base/webhook/manifests.yaml", 9445),
    ),
    "mpi-operator": Recipe(
        crds=["manifests/base/kubeflow.org_mpijobs.yaml"],
        commands=[["bin/mpi-operator", f"--kubeConfig={KUBECONFIG}", "--lock-namespace=default"]],
    ),
}
