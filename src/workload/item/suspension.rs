//! The fields by which an object is told to make no pods.

use muster_api::GroupKind;
use serde_json::Value;

use super::kinds;

/// Kubeflow's training jobs have the second, and every other kind that can be suspended has the first.
const SUSPEND: [&str; 2] = ["/spec/suspend", "/spec/runPolicy/suspend"];

pub fn is_suspended(object: &Value) -> bool {
    SUSPEND.iter().any(|field| object.pointer(field).is_some_and(|value| value == true))
}

/// Manifests that were written for Kueue are suspended until they are admitted. An item is created only after that.
pub fn resume(kind: &GroupKind, object: &mut Value) {
    for field in SUSPEND.into_iter().chain(kinds::of(kind).pause_field()) {
        if let Some(value) = object.pointer_mut(field).filter(|value| **value == true) {
            *value = false.into();
        }
    }
}
