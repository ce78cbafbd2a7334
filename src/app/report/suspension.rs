//! The merge patches that suspend and resume work of any dialect.

use muster_api::{State, labels};
use muster_dialects::{RecordError, SuspendField};
use muster_workload::view::Meta;
use serde_json::{Value, json};

use super::Work;

#[derive(Debug, thiserror::Error)]
pub enum SuspendError {
    #[error("it has ended as {0:?}")]
    Ended(State),
    #[error("Muster did not start it: {0}")]
    NoRecord(RecordError),
    #[error("its spec.suspend is left to the system that queues it")]
    ManagedElsewhere,
    #[error(
        "a bare pod that has started can only be deleted, and nothing would make it again; to end it, use muster delete"
    )]
    StartedPods,
}

/// The patch that removes the label or annotation `muster.dev/suspend`, if the object has it.
pub fn unmarking(meta: &Meta) -> Option<Value> {
    let unset = json!({labels::SUSPEND: null});
    meta.label_or_annotation(labels::SUSPEND)?;
    Some(json!({"metadata": {"uid": meta.uid, "labels": unset, "annotations": unset}}))
}

impl Work {
    fn has_suspend_field_set(&self) -> bool {
        self.object
            .read::<Value>()
            .is_ok_and(|object| object["spec"]["suspend"] == true)
    }

    /// The patch that suspends the work, or `None` if that is requested already. It names the UID, so that it cannot
    /// change a newer object of the same name.
    pub fn suspension(&self) -> Result<Option<Value>, SuspendError> {
        let (meta, state) = (&self.object.meta, self.summary().state);
        if state.is_final() {
            return Err(SuspendError::Ended(state));
        }
        if self.dialect.suspend_field(&self.object) == SuspendField::StopsRun {
            let mut patch = json!({"metadata": {"uid": meta.uid}, "spec": {"suspend": true}});
            if let Some(pods) = self.plain.as_ref().filter(|plain| plain.existing.is_pods()) {
                let attempt = self.record.as_ref().map_or(0, |record| record.attempt);
                if state.is_active() || (pods.existing.was_running && attempt == 0) {
                    return Err(SuspendError::StartedPods);
                }
                // The patch must fail if the pods have been admitted since they were read.
                patch["metadata"]["resourceVersion"] = meta.resource_version.as_str().into();
            }
            return Ok((!self.has_suspend_field_set()).then_some(patch));
        }
        self.dialect
            .record(&self.object)
            .map_err(SuspendError::NoRecord)?;
        let mut patch =
            json!({"metadata": {"uid": meta.uid, "annotations": {labels::SUSPEND: "true"}}});
        if meta.labels.contains_key(labels::SUSPEND) {
            patch["metadata"]["labels"][labels::SUSPEND] = Value::Null;
        }
        Ok((meta.label_or_annotation(labels::SUSPEND) != Some("true")).then_some(patch))
    }

    /// The patch that resumes the work, or `None` if it is not suspended.
    pub fn resumption(&self) -> Result<Option<Value>, SuspendError> {
        let meta = &self.object.meta;
        // The Wrapper of plain work has only a copy of the mark, which the controller would put back.
        let unmarking = unmarking(meta).filter(|_| self.plain.is_none());
        let is_marked = unmarking.is_some();
        let mut patch = unmarking.unwrap_or_else(|| json!({"metadata": {"uid": meta.uid}}));
        if !self.has_suspend_field_set() {
            return Ok(is_marked.then_some(patch));
        }
        if self.dialect.suspend_field(&self.object) != SuspendField::NotUserControlled {
            patch["spec"]["suspend"] = false.into();
        } else if !is_marked {
            return Err(SuspendError::ManagedElsewhere);
        }
        Ok(Some(patch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_pods_can_be_suspended_only_until_they_start() {
        let may = |existing: &str, state: &str| {
            let existing = format!("{{name: a, uid: a, {existing}}}");
            Work::plain_example(&existing, &format!("{{state: {state}}}"))
                .suspension()
                .is_ok()
        };
        let pod = "apiVersion: v1, kind: Pod";
        assert!(may(pod, "Pending") && may("apiVersion: batch/v1, kind: Job", "Running"));
        assert!(!may(pod, "Starting") && !may(pod, "Running"));
        assert!(!may(&format!("{pod}, wasRunning: true"), "Pending"));
    }

    #[test]
    fn the_field_by_which_kueue_holds_work_back_is_left_alone() {
        let work = |marks: &str| {
            let meta = format!(
                "{{name: a, labels: {{kueue.x-k8s.io/queue-name: q}}, annotations: {{{marks}}}}}"
            );
            let object = format!("{{metadata: {meta}, spec: {{suspend: true, components: []}}}}");
            Work::example("appwrapper.workload.codeflare.dev", &object)
        };
        let patch = work("").suspension().unwrap().unwrap();
        assert_eq!(
            (
                &patch["spec"],
                &patch["metadata"]["annotations"][labels::SUSPEND]
            ),
            (&Value::Null, &json!("true"))
        );
        assert!(work("").resumption().is_err());
        assert_eq!(
            work("muster.dev/suspend: 'true'")
                .resumption()
                .unwrap()
                .unwrap()["spec"],
            Value::Null
        );
    }
}
