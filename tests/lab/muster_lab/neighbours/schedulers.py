"""The gang schedulers that a queue can have as its back end, with the settings that their charts ship."""

from __future__ import annotations

from muster_lab import images
from muster_lab.neighbours.recipe import KUBECONFIG, RELEASE, Recipe, core_object

_VOLCANO = (f"--kubeconfig={KUBECONFIG}", "--leader-elect=false")
_VOLCANO_CONF = f"{RELEASE}/installer/helm/chart/volcano/config/volcano-scheduler.conf"
_COSCHEDULING = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "leaderElection": {"leaderElect": False},
    "clientConnection": {"kubeconfig": KUBECONFIG},
    "profiles": [
        {
            "schedulerName": "scheduler-plugins-scheduler",
            "plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}], "disabled": [{"name": "PrioritySort"}]}},
            "pluginConfig": [{"name": "Coscheduling", "args": {"permitWaitingTimeSeconds": 10}}],
        }
    ],
}

RECIPES = {
    "volcano": Recipe(
        crds=["config/crd/*/bases/*.yaml"],
        commands=[
            ["bin/vc-scheduler", *_VOLCANO, f"--scheduler-conf={_VOLCANO_CONF}"],
            ["bin/vc-controller-manager", *_VOLCANO],
        ],
    ),
    "yunikorn": Recipe(
        crds=[],
        commands=[["bin/yunikorn-scheduler"]],
        objects=[core_object("ConfigMap", "default", "yunikorn-configs", {"service.placeholderImage": images.PAUSE})],
    ),
    "coscheduling": Recipe(
        crds=["config/crd/bases/*.yaml"],
        commands=[
            ["bin/kube-scheduler", "--config=/tmp/config.json", "--secure-port=0"],
            ["bin/controller", "--metricsAddr=0", "--probeAddr=0"],
        ],
        files={"config.json": _COSCHEDULING},
    ),
}
