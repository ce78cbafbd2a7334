//! The ValidatingAdmissionPolicies by which the API server asks whether a submitter holds the rights that its object
//! borrows from Muster. There is one for each API, with a binding of the same name. Where a cluster serves mutating
//! policies, one more for each API records the submitter. The policies that hold plain work are in `plain`.
//!
//! Settings reach a policy only through two variables whose expressions are plain JSON, so that the chart can fill them
//! in and the engine can read them back.

mod bindings;
mod checks;
pub mod plain;
mod policy;
mod subject;
mod user;

use std::collections::BTreeMap;

use muster_workload::item::AllowedKinds;
use serde_json::{Value, json};

pub use self::subject::Subject;
use self::subject::all_subjects;
use crate::settings::Settings;

pub const API_VERSION: &str = "admissionregistration.k8s.io/v1";
/// The variable that lists each allowed kind with its resource.
pub const ALLOWED: &str = "allowed";
/// The variable that lists the Spark kinds for which nothing but their own right is asked.
pub const WAIVED: &str = "waived";

/// The APIs that are switched on.
pub fn subjects(settings: &Settings) -> Vec<Subject> {
    all_subjects()
        .into_iter()
        .filter(|subject| subject.is_on(settings))
        .collect()
}

/// Each kind with its resource, such as `Job.batch` and `jobs.batch`.
pub fn resources(allowed: &AllowedKinds) -> BTreeMap<String, String> {
    let resource =
        |plural: &str, group: &str| format!("{plural}.{group}").trim_end_matches('.').to_owned();
    allowed
        .iter()
        .map(|one| (one.kind.to_string(), resource(&one.plural, &one.kind.group)))
        .collect()
}

/// The policy and the binding, with these expressions for the two variables. What the API server would fill in is
/// spelled out, so that the stored objects equal these.
pub(crate) fn objects_of(subject: &Subject, allowed: &str, waived: &str) -> [Value; 2] {
    let items: Vec<_> = all_subjects()
        .into_iter()
        .filter(|other| other.can_be_item)
        .collect();
    let variables = [
        (ALLOWED.to_owned(), allowed.to_owned()),
        (WAIVED.to_owned(), waived.to_owned()),
    ];
    let variables = variables
        .into_iter()
        .chain(checks::variables(subject, &items));
    let variables =
        variables.map(|(name, expression)| json!({"name": name, "expression": expression}));
    let rule = json!({
        "apiGroups": [subject.names.group],
        "apiVersions": [subject.names.version],
        "resources": [subject.names.plural],
        "operations": ["CREATE", "UPDATE"],
        "scope": "*",
    });
    let policy = json!({
        "failurePolicy": "Fail",
        "matchConstraints": {
            "matchPolicy": "Equivalent",
            "namespaceSelector": {},
            "objectSelector": {},
            "resourceRules": [rule],
        },
        "matchConditions": [{"name": "shapes-objects", "expression": checks::applies(subject)}],
        "variables": Value::from_iter(variables),
        "validations": checks::validations(subject),
    });
    let binding = json!({"policyName": subject.name(), "validationActions": ["Deny"]});
    let metadata = json!({"name": subject.name(), "labels": {"app.kubernetes.io/name": "muster"}});
    [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
        .map(|(kind, spec)| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}))
}

/// With `spark_right_suffices`, whoever may create a SparkApplication needs no right to what it expands to.
pub fn objects(settings: &Settings, spark_right_suffices: bool) -> Vec<Value> {
    let allowed = json!(Vec::from_iter(resources(&settings.allowed))).to_string();
    // An item of an API that is switched off is expanded by another operator, with that operator's rights.
    let is_waived = |subject: &Subject| {
        subject.can_be_item && (spark_right_suffices || !subject.is_on(settings))
    };
    let waived = Value::from_iter(
        all_subjects()
            .into_iter()
            .filter(is_waived)
            .map(|subject| subject.kind()),
    );
    subjects(settings)
        .iter()
        .flat_map(|subject| objects_of(subject, &allowed, &waived.to_string()))
        .collect()
}

/// The policies that record the submitter, each followed by its binding. `version` is that of their API.
pub fn mutating_objects(settings: &Settings, version: Option<&str>) -> Vec<Value> {
    let of = |version| {
        let subjects = subjects(settings).into_iter();
        subjects.flat_map(move |subject| user::recording(&subject).objects(version, &json!({})))
    };
    version.into_iter().flat_map(of).collect()
}

/// What `charts/muster/templates/policy.yaml` makes the same objects of.
pub fn chart_data() -> Value {
    let api = |subject: &Subject| {
        json!({
            "switch": subject.disable_name.unwrap_or_default(),
            "kind": subject.kind(),
            "isSpark": subject.can_be_item,
            "objects": objects_of(subject, "ALLOWED", "WAIVED"),
            "mutating": user::recording(subject).objects("v1", &json!({})),
        })
    };
    json!({"resources": resources(&AllowedKinds::default()), "apis": Value::from_iter(all_subjects().iter().map(api))})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spark_switch_waives_nothing_but_spark() {
        let items = all_subjects()
            .into_iter()
            .filter(|subject| subject.can_be_item);
        assert_eq!(
            Vec::from_iter(items.map(|subject| subject.names.kind)),
            ["SparkApplication"; 2]
        );
    }

    #[test]
    fn each_kind_that_only_a_dialect_makes_is_a_right_that_it_asks_for() {
        for dialect in muster_dialects::known() {
            // Nothing in the manifest shapes Spark's NetworkPolicy, which only shields its own executors.
            for kind in dialect
                .own_kinds()
                .into_iter()
                .filter(|kind| kind.kind != "NetworkPolicy")
            {
                let right = format!(
                    "create {}.{}",
                    muster_workload::item::Resource::from(kind.clone()).plural,
                    kind.group
                );
                assert!(
                    dialect
                        .delegated_rights()
                        .rights
                        .iter()
                        .any(|(asked, _)| *asked == right),
                    "{right}"
                );
            }
        }
    }
}
