//! The policies by which the API server holds plain work until Muster admits it.
//!
//! The validating policies refuse queued work that would start by itself, and the updates that would take it past its
//! queue. Where a cluster serves mutating policies, those add what the validating ones ask for.
//!
//! Settings reach a policy only through its namespace selector, the variable `kueue` and the bindings for Kueue's label,
//! so that the chart can fill them in.

mod expressions;
mod kinds;
mod mutations;
mod pod_checks;
mod users;
mod work_checks;

use muster_api::labels;
use serde_json::{Value, json};

pub use self::kinds::CRON_JOB;
pub use self::mutations::NAMES as MUTATING_NAMES;
pub use self::work_checks::NAME as VALIDATING_NAME;
use super::bindings::Binding;
use super::policy::Policy;
use crate::settings::{Scope, Settings};

pub const GROUP: &str = "admissionregistration.k8s.io";
/// The versions in which a cluster may serve MutatingAdmissionPolicy, the preferred one first.
pub const MUTATING_VERSIONS: [&str; 2] = ["v1", "v1beta1"];

/// The mutating policies come first, so that an install never refuses what they would have completed.
fn policies(kueue: &str) -> [Policy; 9] {
    [
        mutations::of_work(kueue),
        mutations::of_pods(),
        users::recording(kueue),
        work_checks::of_work(kueue),
        work_checks::of_other_kinds(kueue),
        pod_checks::of_pods(kueue),
        pod_checks::of_gates(),
        users::of_work(kueue),
        users::of_cron_jobs(),
    ]
}

/// The namespaces in the controller's scope that are not exempt by name.
fn namespaces(settings: &Settings) -> Value {
    let by_name = |operator: &str, names: Value| json!({"key": "kubernetes.io/metadata.name", "operator": operator, "values": names});
    let mut terms = match &settings.scope {
        Scope::All => Vec::new(),
        Scope::Listed(names) => vec![by_name("In", json!(names))],
        Scope::Selected(selector) => {
            let equal = selector.match_labels.iter();
            let equal =
                equal.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
            let tests =
                selector
                    .match_expressions
                    .iter()
                    .map(|test| match test.values.is_empty() {
                        true => json!({"key": test.key, "operator": test.operator}),
                        false => json!(test),
                    });
            equal.chain(tests).collect()
        }
    };
    let exempt = &settings.plain.exempt_namespaces;
    terms.extend((!exempt.is_empty()).then(|| by_name("NotIn", json!(exempt))));
    if terms.is_empty() {
        return json!({});
    }
    json!({"matchExpressions": terms})
}

/// Each policy, followed by its bindings. `mutating` is the version in which the cluster serves mutating policies.
pub fn objects(settings: &Settings, mutating: Option<&str>) -> Vec<Value> {
    let (kueue, namespaces) = (settings.plain.kueue_labels, namespaces(settings));
    let mut objects = Vec::new();
    for mut policy in policies(&kueue.to_string()) {
        policy
            .bindings
            .retain(|binding| kueue || *binding != Binding::Kueue);
        let version = if policy.mutates() {
            mutating
        } else {
            Some("v1")
        };
        objects.extend(
            version
                .into_iter()
                .flat_map(|version| policy.objects(version, &namespaces)),
        );
    }
    objects
}

/// What `charts/muster/templates/plain-policy.yaml` makes the same objects of.
pub fn chart_data() -> Value {
    let policies = policies("KUEUE");
    let objects = policies
        .iter()
        .flat_map(|policy| policy.objects("v1", &json!({})));
    json!({"objects": Value::from_iter(objects)})
}

/// What an author must write, in a sentence for administrators.
pub fn describe_mode(mutates: bool) -> String {
    let queue = labels::QUEUE;
    if mutates {
        return format!("the label {queue} alone queues plain Jobs and pods");
    }
    format!(
        "plain Jobs and pods need the scheduling gate {} or suspend: true beside the label {queue}",
        labels::GATE
    )
}
