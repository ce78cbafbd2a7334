//! RBAC rules. Each verb here is one that the controller, a tenant or a Spark driver uses.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::crd::Names;
use muster_api::{GroupKind, QueueSpec, WrapperSpec, usage};
use muster_dispatch::FitKind;
use muster_engine::backend::{FLAVORS, WORKLOAD};
use muster_workload::item::Resource;
use muster_workload::plain;
use serde_json::{Value, json};

use super::metadata::NAME;

pub const WATCH: &[&str] = &["list", "watch"];
pub const VIEW: &[&str] = &["get", "list", "watch"];
pub const EDIT: &[&str] = &["create", "update", "patch", "delete", "deletecollection"];
/// An item is read live when the cache lacks it, and patched to grow it or to strip Muster's finalizer.
pub const ITEM: &[&str] = &["create", "get", "list", "watch", "patch", "delete"];
/// For objects that the controller makes for its own use, and never edits.
const MAKE: &[&str] = &["create", "list", "watch", "delete"];

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

pub fn on(names: &Names, verbs: &[&str]) -> Value {
    rule(names.group, &[names.plural], verbs)
}

pub fn update(names: &Names, subresource: &str) -> Value {
    rule(
        names.group,
        &[&format!("{}/{subresource}", names.plural)],
        &["update"],
    )
}

pub fn items(resources: impl IntoIterator<Item = Resource>) -> Vec<Value> {
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for resource in resources {
        groups
            .entry(resource.kind.group)
            .or_default()
            .insert(resource.plural);
    }
    groups
        .iter()
        .map(|(group, all)| rule(group, &Vec::from_iter(all.iter().map(String::as_str)), ITEM))
        .collect()
}

/// What dispatch needs of the whole cluster, wherever work runs.
pub fn cluster() -> Vec<Value> {
    let policies = [
        "validatingadmissionpolicies",
        "validatingadmissionpolicybindings",
    ];
    let mut rules = vec![
        rule(
            "",
            &[
                "nodes",
                "namespaces",
                "pods",
                "resourcequotas",
                "limitranges",
            ],
            WATCH,
        ),
        rule("policy", &["poddisruptionbudgets"], WATCH),
        rule("scheduling.k8s.io", &["priorityclasses"], WATCH),
        rule("node.k8s.io", &["runtimeclasses"], WATCH),
        rule(
            "apiextensions.k8s.io",
            &["customresourcedefinitions"],
            WATCH,
        ),
        rule("admissionregistration.k8s.io", &policies, WATCH),
        rule(&WORKLOAD.group, &[FLAVORS], WATCH),
        on(&QueueSpec::NAMES, WATCH),
        update(&QueueSpec::NAMES, "status"),
        on(&usage::NAMES, &["list", "create", "patch", "delete"]),
    ];
    let fit = FitKind::ALL.map(|kind| (GroupKind::of(kind.api_version(), "").group, kind.plural()));
    for group in BTreeSet::from_iter(fit.iter().map(|(group, _)| group)) {
        let plurals = fit
            .iter()
            .filter(|(own, _)| own == group)
            .map(|(_, plural)| *plural);
        rules.push(rule(group, &Vec::from_iter(plurals), WATCH));
    }
    rules
}

/// What any work needs, beside the rights to its items.
pub fn work() -> Vec<Value> {
    vec![
        rule("", &["pods/status"], &["patch"]),
        rule("", &["events"], &["create", "list"]),
        // The log of a pod that crashed is saved in a Secret before the pod is removed.
        rule("", &["pods/log"], &["get"]),
        rule("", &["secrets"], &["get", "create", "patch"]),
        // For a Route with a host or a certificate. The admission policy asks the same of its submitter.
        rule("route.openshift.io", &["routes/custom-host"], &["create"]),
        rule(&WORKLOAD.group, &["workloads"], MAKE),
        rule(&WORKLOAD.group, &["workloads/status"], &["patch"]),
        // For an elastic pool with a provisioning class.
        rule("", &["podtemplates"], MAKE),
        rule("autoscaling.x-k8s.io", &["provisioningrequests"], MAKE),
    ]
}

/// The controller makes a Wrapper for plain work, and writes a condition on the work. Its kinds are item kinds too.
pub fn plain_work() -> Vec<Value> {
    let statuses = plain::KINDS.iter().map(|kind| {
        let status = format!("{}/status", Resource::from(kind.group_kind()).plural);
        rule(kind.group, &[&status], &["patch"])
    });
    statuses
        .chain([on(&WrapperSpec::NAMES, &["create", "patch"])])
        .collect()
}

/// RBAC cannot limit a create to one name.
pub fn lease() -> Vec<Value> {
    let leases = |verbs| rule("coordination.k8s.io", &["leases"], verbs);
    let mut own = leases(&["get", "update"]);
    own["resourceNames"] = json!([NAME]);
    vec![leases(&["create"]), own]
}

/// What every user may read. The controller's Lease shows whether a controller runs.
pub fn queue_reader() -> Vec<Value> {
    let mut lease = rule("coordination.k8s.io", &["leases"], &["list"]);
    lease["resourceNames"] = json!([NAME]);
    vec![on(&QueueSpec::NAMES, VIEW), lease]
}

/// The history names users and work of all namespaces, so an install binds this role to nobody.
pub fn usage_reader() -> Vec<Value> {
    vec![on(&usage::NAMES, VIEW)]
}

/// A driver creates its own executors, and clears up after them.
pub fn spark_driver() -> Vec<Value> {
    vec![rule(
        "",
        &["pods", "services", "configmaps", "persistentvolumeclaims"],
        &[VIEW, EDIT].concat(),
    )]
}
