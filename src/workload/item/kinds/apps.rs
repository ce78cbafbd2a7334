//! Deployment, StatefulSet and ReplicaSet. They have no end of their own.

use serde_json::{Value, json};

use crate::item::inferred::{group, replicas};
use crate::item::kind::ItemKind;
use crate::item::naming::NameRules;
use crate::item::{InferredGroup, ItemError, ObjectCounts, Path};

/// A StatefulSet's pods have a label whose value is its name, a dash and a hash of up to 10 characters.
pub(super) const MAX_STATEFUL_SET_NAME: usize = 52;

fn main_group(object: &Value) -> Result<InferredGroup, ItemError> {
    Ok(group(
        "main",
        Path::keys("spec.template"),
        replicas(object, &Path::keys("spec"))?,
    ))
}

pub struct Deployment;

impl ItemKind for Deployment {
    fn names(&self) -> (&'static str, &'static str) {
        ("apps", "Deployment")
    }

    fn groups(&self, _name: &str, object: &Value) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        Ok(Some(vec![main_group(object)?]))
    }

    fn size_field(&self) -> Option<&'static str> {
        Some("replicas")
    }

    fn quota_counts(&self, _spec: &Value) -> ObjectCounts {
        ObjectCounts::of_one("count/replicasets.apps")
    }

    /// A Deployment that is created paused never gets its first ReplicaSet.
    fn pause_field(&self) -> Option<&'static str> {
        Some("/spec/paused")
    }
}

pub struct StatefulSet;

impl ItemKind for StatefulSet {
    fn names(&self) -> (&'static str, &'static str) {
        ("apps", "StatefulSet")
    }

    fn groups(&self, _name: &str, object: &Value) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        let (group, is_parallel) = (
            main_group(object)?,
            object["spec"]["podManagementPolicy"] == "Parallel",
        );
        // Like an ephemeral volume, each claim template gives every pod a claim of its own.
        let as_volume = |template: &Value| {
            let ephemeral = json!({"volumeClaimTemplate": {"spec": template["spec"]}});
            json!({"name": template["metadata"]["name"], "ephemeral": ephemeral})
        };
        let templates = object["spec"]["volumeClaimTemplates"].as_array();
        let volumes =
            templates.map(|all| json!({"volumes": Value::from_iter(all.iter().map(as_volume))}));
        Ok(Some(vec![InferredGroup {
            added: volumes.unwrap_or_default(),
            at_once: if is_parallel { group.count } else { 1 },
            ..group
        }]))
    }

    fn name_rules(&self, _spec: &Value, _namespace: &str) -> NameRules {
        NameRules::host(MAX_STATEFUL_SET_NAME)
    }

    fn max_name_length(&self) -> Option<usize> {
        Some(MAX_STATEFUL_SET_NAME)
    }

    fn size_field(&self) -> Option<&'static str> {
        Some("replicas")
    }
}

pub struct ReplicaSet;

impl ItemKind for ReplicaSet {
    fn names(&self) -> (&'static str, &'static str) {
        ("apps", "ReplicaSet")
    }

    fn groups(&self, _name: &str, object: &Value) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        Ok(Some(vec![main_group(object)?]))
    }

    fn size_field(&self) -> Option<&'static str> {
        Some("replicas")
    }
}
