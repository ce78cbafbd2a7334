//! The ProvisioningRequests and PodTemplates that Muster creates. The caller adds `apiVersion` and `kind`.

use muster_api::{
    GroupKind, PODS, ProvisioningRequest, RequestedPods, Resources, is_extended, labels,
};
use muster_dispatch::TaskGroupBooking;
use muster_workload::item::{Group, Item, Owner, Source, add_to_map};
use muster_workload::view::Object;
use serde_json::{Value, json};

pub const REQUEST: GroupKind = GroupKind::fixed("autoscaling.x-k8s.io", "ProvisioningRequest");
pub const POD_TEMPLATE: GroupKind = GroupKind::fixed("", "PodTemplate");
/// The annotations that give a pod's request and that request's class.
pub const CONSUMER_ANNOTATIONS: [&str; 2] = [
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "autoscaling.x-k8s.io/provisioning-class-name",
];
/// The item label of these objects. No item can have this name.
const OWN_ITEM: &str = "muster.provisioning";
/// A PodTemplate must name an image. Nothing pulls it.
const IMAGE: &str = "registry.k8s.io/pause";
/// What decides where a pod can go, apart from its size, its selectors and its tolerations.
const COPIED: [&str; 6] = [
    "/affinity/podAffinity",
    "/affinity/podAntiAffinity",
    "/topologySpreadConstraints",
    "/hostNetwork",
    "/priorityClassName",
    "/resourceClaims",
];

pub fn is_own_object(object: &Object) -> bool {
    object
        .as_item()
        .is_some_and(|member| member.item == OWN_ITEM)
}

/// The name of the template for the pod set at this position.
pub fn template_name(request: &ProvisioningRequest, set: usize) -> String {
    format!("{}-{set}", request.name)
}

fn metadata(owner: &Owner, attempt: u32, name: &str) -> Value {
    json!({"name": name, "labels": owner.labels(attempt, OWN_ITEM), "ownerReferences": [owner.reference()]})
}

pub fn request_object(owner: &Owner, attempt: u32, request: &ProvisioningRequest) -> Value {
    let sets = request.pod_sets.iter().enumerate().map(|(at, set)| {
        json!({"podTemplateRef": {"name": template_name(request, at)}, "count": set.count})
    });
    let mut spec =
        json!({"provisioningClassName": request.class_name, "podSets": Value::from_iter(sets)});
    add_to_map(&mut spec, &["parameters"], &request.parameters);
    json!({"metadata": metadata(owner, attempt, &request.name), "spec": spec})
}

/// The spec of a group's pods as their author wrote it, or null if the wrapper does not have it.
fn written_spec(item: &Item, group: &Group) -> Value {
    let object = || item.target.as_ref()?.template.as_ref()?.tree().ok();
    let template = match &group.source {
        Source::Path(path) => object().map(|object| path.get(&object).clone()),
        _ => group.template.as_ref().and_then(|own| own.tree().ok()),
    };
    template.unwrap_or_default()["spec"].clone()
}

fn host_ports(spec: &Value) -> Vec<Value> {
    let containers = spec["containers"].as_array().into_iter().flatten();
    let ports = containers.filter_map(|container| container["ports"].as_array());
    let on_host = ports
        .flatten()
        .filter(|port| spec["hostNetwork"] == true || port["hostPort"].as_u64() > Some(0));
    let mut ports = Vec::from_iter(on_host.cloned());
    // Ports of different containers may have the same name.
    for port in ports.iter_mut().filter_map(Value::as_object_mut) {
        port.remove("name");
    }
    ports
}

/// One container of the size that is booked. The devices of claims are booked too, but are not a container's to ask for.
fn container(group: &Group, booking: &TaskGroupBooking, spec: &Value) -> Value {
    let booked = booking.request().without(PODS);
    let requests =
        Resources::from_iter(booked.iter().filter(|(name, _)| {
            !name.contains('/') || group.resource_names().any(|own| own == *name)
        }));
    // Kubernetes wants a limit that equals the request for what cannot be overcommitted.
    let exact = requests
        .iter()
        .filter(|(name, _)| is_extended(name) || name.starts_with("hugepages-"));
    let resources =
        json!({"requests": requests.to_list(), "limits": Resources::from_iter(exact).to_list()});
    json!({"name": "main", "image": IMAGE, "resources": resources, "ports": host_ports(spec)})
}

/// The volumes whose claims decide the zone of a node. An autoscaler finds no node for a pod whose claim does not exist, so
/// this leaves out the claims that come with the wrapper's items or with each pod.
fn claimed_volumes(spec: &Value, items: &[Item]) -> Vec<Value> {
    let is_item = |claim: &str| {
        let mut targets = items.iter().filter_map(|item| item.target.as_ref());
        targets.any(|target| target.kind.kind == "PersistentVolumeClaim" && target.name == claim)
    };
    let volumes = spec["volumes"].as_array().into_iter().flatten();
    let claimed = volumes.filter(|volume| {
        let claim = volume["persistentVolumeClaim"]["claimName"].as_str();
        claim.is_some_and(|claim| !is_item(claim))
    });
    claimed.cloned().collect()
}

/// A pod like those of a task group, for the autoscaler to simulate. It has none of their commands or environment.
/// `booking` has the selectors and tolerations of the queue and the flavor.
pub fn pod_template(
    (owner, attempt): (&Owner, u32),
    name: &str,
    set: &RequestedPods,
    items: &[Item],
    (item, group, booking): (&Item, &Group, &TaskGroupBooking),
) -> Value {
    let (written, mut spec) = (
        written_spec(item, group),
        booking.requirements.constraints(),
    );
    for (pointer, value) in COPIED
        .iter()
        .filter_map(|at| Some((at, written.pointer(at)?)))
    {
        let keys = pointer.split('/').skip(1);
        *keys.fold(&mut spec, |parent, key| &mut parent[key]) = value.clone();
    }
    add_to_map(&mut spec, &["nodeSelector"], &set.node_labels);
    spec["containers"] = json!([container(group, booking, &written)]);
    spec["volumes"] = claimed_volumes(&written, items).into();
    let mut labels = group.labels.clone();
    labels.extend(owner.labels(attempt, &item.name));
    labels.insert(labels::TASK_GROUP.into(), group.name.clone());
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    json!({"metadata": metadata(owner, attempt, name), "template": template})
}
