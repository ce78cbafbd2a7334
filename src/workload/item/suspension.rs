//! The fields by which an object is told to make no pods.

use muster_api::GroupKind;
use serde_json::Value;

use super::kinds;

/// Kubeflow's training jobs have the second, and every other kind that can be suspended has the first.
const SUSPEND: [&str; 2] = ["/spec/suspend", "/spec/runPolicy/suspend"];

pub fn is_suspended(object: &Value) -> bool {
    SUSPEND
        .iter()
        .any(|field| object.pointer(field).is_some_and(|value| value == true))
}

/// Clears `suspend`, which manifests written for Kueue have set. An item is created only after admission, so nothing
/// else would clear it.
pub fn resume(kind: &GroupKind, object: &mut Value) {
    for field in SUSPEND.into_iter().chain(kinds::of(kind).pause_field()) {
        if let Some(value) = object.pointer_mut(field).filter(|value| **value == true) {
            *value = false.into();
        }
    }
}
