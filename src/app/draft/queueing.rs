//! The flags that set the queue, priority and run timeout of work of any dialect.

use muster_api::{Span, WrapperSpec, labels};
use serde_json::json;

use super::{Draft, DraftError, Validated};

#[derive(Clone, Default, clap::Args)]
pub struct QueueingFlags {
    /// The queue to wait in [default: the manifest's queue, or else the namespace's queue, or else root.default]
    #[arg(long, value_name = "NAME")]
    pub queue: Option<String>,
    /// The priority of the work. Within a queue, a larger priority goes first
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true)]
    pub priority: Option<i32>,
    /// The longest time that the work may run, such as 90s or 2h. It lets the work start in a gap before a larger gang
    #[arg(long, value_name = "DURATION")]
    pub run_timeout: Option<Span>,
}

impl QueueingFlags {
    /// Sets the flags' values in a Wrapper's spec, and in any other kind as annotations. Plain work keeps its
    /// queue in the label that queues it.
    pub fn apply(&self, draft: &mut Draft) {
        let is_native =
            draft.kind() == WrapperSpec::NAMES.group_kind() && draft.object["spec"].is_object();
        let is_plain = draft.is_plain_work();
        let values = [
            (labels::QUEUE, "queue", json!(self.queue)),
            (labels::PRIORITY, "priority", json!(self.priority)),
            (labels::RUN_TIMEOUT, "run", json!(self.run_timeout)),
        ];
        for (mark, field, value) in values.into_iter().filter(|(.., value)| !value.is_null()) {
            let Some(object) = draft.queued_object() else {
                return;
            };
            object
                .pointer_mut("/metadata/labels")
                .and_then(|labels| labels.as_object_mut()?.remove(mark));
            if is_plain && mark == labels::QUEUE {
                object["metadata"]["labels"][mark] = value;
            } else if !is_native {
                object["metadata"]["annotations"][mark] =
                    value.as_str().map_or(value.to_string(), Into::into).into();
            } else if mark != labels::RUN_TIMEOUT {
                object["spec"][field] = value;
            } else if let Some(timeouts) = object["spec"]
                .as_object_mut()
                .and_then(|spec| spec.entry("timeouts").or_insert(json!({})).as_object_mut())
            {
                timeouts.insert(field.into(), value);
            }
        }
        if is_native && self.priority.is_some() {
            draft.object["spec"]
                .as_object_mut()
                .and_then(|spec| spec.remove("priorityClassName"));
        }
    }

    /// Fails if a flag had no effect, because a field of the dialect's spec wins over the annotation.
    pub fn check_applied(&self, validated: &Validated) -> Result<(), DraftError> {
        let spec = &validated.translated.translation.spec;
        let overridden = [
            ("--queue", self.queue.is_some() && self.queue != spec.queue),
            (
                "--priority",
                self.priority.is_some() && self.priority != spec.priority,
            ),
            (
                "--run-timeout",
                self.run_timeout.is_some() && self.run_timeout != spec.timeouts.run,
            ),
        ];
        match overridden.iter().find(|(_, is_overridden)| *is_overridden) {
            Some((flag, _)) => Err(DraftError::FlagOverridden(flag)),
            None => Ok(()),
        }
    }
}
