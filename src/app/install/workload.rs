//! The controller's pods, with their Service and disruption budget.

use serde_json::{Value, json};

use super::metadata::{NAME, object};

const PORT: u16 = 8080;

pub struct Workload {
    pub namespace: String,
    pub image: String,
    pub pull_secrets: Vec<String>,
    pub replicas: u16,
    /// For `muster controller`.
    pub flags: Vec<String>,
}

impl Workload {
    fn container(&self) -> Value {
        let arguments = [
            &["controller".into(), format!("--listen=[::]:{PORT}")],
            &self.flags[..],
        ]
        .concat();
        // The kubelet would expand `$(NAME)` in a Spark setting's value.
        let literal = |word: String| {
            if word.starts_with("--spark-conf=") {
                word.replace('$', "$$")
            } else {
                word
            }
        };
        let arguments = Vec::from_iter(arguments.into_iter().map(literal));
        json!({
            "name": NAME,
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "args": arguments,
            "ports": [{"name": "http", "containerPort": PORT}],
            "livenessProbe": {"httpGet": {"path": "/healthz", "port": "http"}, "timeoutSeconds": 5, "failureThreshold": 6},
            "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}, "timeoutSeconds": 5, "periodSeconds": 5},
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
        })
    }

    pub(super) fn objects(&self) -> [Value; 3] {
        let labels =
            json!({"app.kubernetes.io/name": NAME, "app.kubernetes.io/component": "controller"});
        let selector = json!({"matchLabels": labels});
        let mut pod = json!({
            "serviceAccountName": NAME,
            "containers": [self.container()],
            // The image names its user. OpenShift refuses a pod that names one outside the namespace's range.
            "securityContext": {
                "runAsNonRoot": true,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "topologySpreadConstraints": [{
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": selector,
            }],
        });
        if !self.pull_secrets.is_empty() {
            pod["imagePullSecrets"] = self
                .pull_secrets
                .iter()
                .map(|name| json!({"name": name}))
                .collect();
        }
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let strategy =
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
        let deployment = json!({"replicas": self.replicas, "selector": selector, "strategy": strategy, "template": template});
        let service = json!({"selector": labels, "ports": [{"name": "http", "port": PORT, "targetPort": "http"}]});
        let budget = json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": selector});
        [
            ("apps/v1", "Deployment", deployment),
            ("v1", "Service", service),
            ("policy/v1", "PodDisruptionBudget", budget),
        ]
        .map(|(version, kind, spec)| {
            object(
                version,
                kind,
                Some(&self.namespace),
                NAME,
                json!({"spec": spec}),
            )
        })
    }
}
