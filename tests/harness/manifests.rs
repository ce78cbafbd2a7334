//! Builders of small manifests. Tests adjust them with [`Json::with`] and [`Json::set`].

use super::*;

/// The path of the first container in a pod or a pod template.
pub const MAIN: &str = "spec.containers.0";

pub fn object(kind: Kind, name: &str) -> Value {
    json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}})
}

pub fn container(name: &str, script: &str) -> Value {
    json!({"name": name, "image": "busybox", "imagePullPolicy": "IfNotPresent", "command": ["sh", "-c", script]})
}

/// A pod template that asks for this much CPU and runs a shell script.
pub fn script(cpu: &str, script: &str) -> Value {
    let main = container("main", script).set("resources.requests.cpu", cpu);
    json!({"spec": {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [main]}})
}

/// A pod template whose pods run until the test ends them.
pub fn endless(cpu: &str) -> Value {
    script(cpu, "tail -f /dev/null")
}

/// A pod template whose pods succeed at once.
pub fn instant(cpu: &str) -> Value {
    script(cpu, "exit 0")
}

/// A pod template whose pods never start.
pub fn unpullable(cpu: &str) -> Value {
    endless(cpu).set("spec.containers.0.image", "unpullable")
}

/// A pod template that Muster admits and kube-scheduler refuses, because no volume comes for its claim.
pub fn unprovisioned(cpu: &str) -> Value {
    let claim = "{storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let volume = format!("[{{name: data, ephemeral: {{volumeClaimTemplate: {{spec: {claim}}}}}}}]");
    endless(cpu).with("spec.volumes", &volume)
}

pub fn pod(name: &str, template: Value) -> Value {
    template.set("", object(POD, name))
}

/// A Job that runs all its pods at once, and fails with the first of them.
pub fn job(name: &str, pods: u32, template: Value) -> Value {
    let spec =
        json!({"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": template});
    object(JOB, name).set("spec", spec)
}

/// Its pods have the label `app: <name>`.
pub fn deployment(name: &str, replicas: u32, template: Value) -> Value {
    let template = template
        .set("metadata.labels.app", name)
        .set("spec.restartPolicy", "Always");
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    object(DEPLOYMENT, name).set("spec", spec)
}

/// A Service for port 8080 of the pods with this `app` label.
pub fn service(name: &str, app: &str) -> Value {
    object(SERVICE, name).set(
        "spec",
        json!({"selector": {"app": app}, "ports": [{"port": 8080}]}),
    )
}

pub fn config_map(name: &str) -> Value {
    object(CONFIG_MAP, name).set("data.key", "value")
}

/// An item that is named after its object.
pub fn item(template: Value) -> Value {
    json!({"name": template.name(), "template": template})
}

/// Takes items, and objects that need no more than [`item`] gives them.
pub fn wrapper(name: &str, items: impl IntoIterator<Item = Value>) -> Value {
    let items = items.into_iter().map(|each| {
        if each["kind"].is_null() {
            each
        } else {
            item(each)
        }
    });
    object(WRAPPER, name).set("spec.items", Value::from_iter(items))
}

/// A wrapper of one Job. The wrapper, the item and the Job have the same name.
pub fn gang(name: &str, pods: u32, template: Value) -> Value {
    wrapper(name, [job(name, pods, template)])
}

/// An item of an MCAD AppWrapper that is complete on these conditions.
pub fn tracked(template: Value, completion_status: &str) -> Value {
    json!({"replicas": 1, "completionstatus": completion_status, "generictemplate": template})
}

pub fn untracked(template: Value) -> Value {
    json!({"replicas": 1, "generictemplate": template})
}

pub fn app_wrapper(name: &str, items: impl IntoIterator<Item = Value>) -> Value {
    object(APP_WRAPPER, name).set("spec.resources.GenericItems", Value::from_iter(items))
}

/// The CRD of a namespaced kind that takes any fields. It has no operator, so the test plays that part.
pub fn definition(kind: Kind) -> Value {
    let (group, version) = kind.api_version.split_once('/').unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind.name, "plural": kind.plural()},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
    });
    object(DEFINITION, &format!("{}.{group}", kind.plural())).set("spec", spec)
}

/// A simulated node of a size such as `cpu: 4`.
pub fn ready_node(name: &str, size: &str) -> Value {
    let size = yaml("{pods: 110, memory: 64Gi}").set("", yaml(size));
    let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
    let status = json!({"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]});
    object(NODE, name)
        .set("metadata.labels", labels)
        .set("status", status)
}
