"""The operators whose APIs Muster serves. Each stops and starts with its Deployment, as the manual's moves need."""

from __future__ import annotations

from muster_lab.neighbours.recipe import CERTIFICATES, KUBECONFIG, Recipe, Webhooks, core_object, namespace

_NO_CA_BUNDLE = "certManagement: {mutatingWebhookConfigName: none, validatingWebhookConfigName: none}"

RECIPES = {
    "mcad": Recipe(
        crds=["config/crd/bases/*.yaml"],
        commands=[["bin/mcad-controller", f"--kubeconfig={KUBECONFIG}", "--secure-port=0"]],
        pods=["mcad-controller"],
    ),
    "codeflare": Recipe(
        crds=["config/crd/bases/*.yaml"],
        commands=[["bin/manager"]],
        env={"NAMESPACE": "appwrapper-system"},
        # It insists on making certificates of its own, which nothing uses.
        objects=[
            namespace("appwrapper-system"),
            core_object("Secret", "appwrapper-system", "appwrapper-webhook-server-cert"),
            core_object("ConfigMap", "appwrapper-system", "appwrapper-operator-config", {"config.yaml": _NO_CA_BUNDLE}),
        ],
        webhooks=Webhooks("config/webhook/manifests.yaml", 9443, name="appwrapper-{kind}-webhook-configuration"),
        pods=["appwrapper-controller-manager"],
    ),
    "kubeflow-spark": Recipe(
        crds=["config/crd/bases/*.yaml"],
        commands=[
            ["bin/spark-operator", "controller", "start", "--health-probe-bind-address=0"],
            ["bin/spark-operator", "webhook", "start", f"--webhook-cert-dir={CERTIFICATES}"],
        ],
        objects=[namespace("spark-operator")],
        webhooks=Webhooks(
            "config/webhook/manifests.yaml",
            9443,
            pod_label="sparkoperator.k8s.io/launched-by-spark-operator",
            name="spark-operator-webhook",
        ),
        spark="4.0.1",
        pods=["spark-operator-controller", "spark-operator-webhook"],
    ),
    "apache-spark": Recipe(
        crds=["build-tools/helm/spark-kubernetes-operator/crds/*.yaml"],
        commands=[["bin/spark-operator"]],
        env={"JAVA_TOOL_OPTIONS": "-Dspark.kubernetes.operator.watchedNamespaces=*"},
        pods=["spark-kubernetes-operator"],
    ),
}
