//! Tells an object that was restored from a backup from a new one. The API server drops the status of both.

use muster_api::{Reason, Why, labels};
use muster_workload::view::Raw;
use serde::Deserialize;

use super::Dialect;

/// Velero puts it on all that it restores.
const VELERO_LABEL: &str = "velero.io/restore-name";

/// The manifest that `kubectl apply` was given. It has a UID and a status if `kubectl get` printed it.
fn applied(object: &Raw) -> Option<Raw> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        annotations: Annotations,
    }
    #[derive(Deserialize)]
    struct Annotations {
        #[serde(rename = "kubectl.kubernetes.io/last-applied-configuration")]
        applied: String,
    }
    serde_json::from_str(
        &serde_json::from_str::<Object>(&object.json.get())
            .ok()?
            .metadata
            .annotations
            .applied,
    )
    .ok()
}

/// Why an object must not have its first attempt, as it may have run before.
pub fn restored(dialect: &dyn Dialect, object: &Raw) -> Option<Why> {
    let meta = &object.meta;
    let is_earlier_self = |saved: &Raw| {
        let has_begun = || match dialect.record(saved) {
            Ok(record) => {
                record.is_some_and(|record| record.attempt > 0 || record.state.is_final())
            }
            Err(_) => true,
        };
        saved.meta.name == meta.name
            && !saved.meta.uid.is_empty()
            && saved.meta.uid != meta.uid
            && has_begun()
    };
    let is_restored = || {
        meta.labels.contains_key(VELERO_LABEL)
            || applied(object).as_ref().is_some_and(is_earlier_self)
    };
    (meta.label_or_annotation(labels::RUN_RESTORED) != Some("true") && is_restored()).then(|| {
        let remedy = format!(
            "restore that too, or annotate it with {}=true to run it",
            labels::RUN_RESTORED
        );
        Why::new(
            Reason::Restored,
            format!("it was restored without its status, and may have run before; {remedy}"),
        )
    })
}

#[cfg(test)]
mod tests {
    use muster_workload::testing::raw;
    use serde_json::json;

    use super::*;
    use crate::native::Native;

    #[test]
    fn only_the_saved_copy_of_an_object_that_had_begun_is_held() {
        let is_held = |name: &str, uid: &str, attempt: u32| {
            let saved = json!({"metadata": {"name": name, "uid": uid}, "status": {"state": "Pending", "attempt": attempt}});
            let annotations =
                json!({"kubectl.kubernetes.io/last-applied-configuration": saved.to_string()});
            let object =
                json!({"metadata": {"name": "a", "uid": "new", "annotations": annotations}});
            restored(&Native, &raw(&object.to_string())).is_some()
        };
        assert!(is_held("a", "old", 1));
        assert!(
            !is_held("a", "old", 0)
                && !is_held("b", "old", 1)
                && !is_held("a", "new", 1)
                && !is_held("a", "", 1)
        );
    }
}
