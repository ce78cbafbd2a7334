//! The merge patches that suspend and resume work of any dialect.

use muster_api::{State, labels};
use muster_dialects::{RecordError, SuspendField};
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
            let patch = json!({"metadata": {"uid": meta.uid}, "spec": {"suspend": true}});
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
        let (meta, unset) = (&self.object.meta, json!({labels::SUSPEND: null}));
        let mut patch =
            json!({"metadata": {"uid": meta.uid, "labels": unset, "annotations": unset}});
        let is_marked = meta.label_or_annotation(labels::SUSPEND).is_some();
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
