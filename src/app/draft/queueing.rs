//! The flags that set the queue, flavors, priority and run timeout of work of any dialect.

use muster_api::{Span, WrapperSpec, labels, names};
use serde_json::{Value, json};

use super::{Draft, DraftError, Validated};

fn flavor(text: &str) -> Result<String, DraftError> {
    let name = text.trim();
    (names::dns_label(name) == name)
        .then(|| name.into())
        .ok_or(DraftError::BadFlavor)
}

#[derive(Clone, Default, clap::Args)]
pub struct QueueingFlags {
    /// The queue to wait in [default: the manifest's queue, or else the namespace's queue, or else root.default]
    #[arg(long, value_name = "NAME")]
    pub queue: Option<String>,
    /// A flavor of the queue that the work accepts. Repeat it, or use commas, to give several in the order in which to try them [default: the manifest's flavors, or else all]
    #[arg(long = "flavor", value_name = "NAME", value_delimiter = ',', value_parser = flavor)]
    pub flavors: Vec<String>,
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
            (
                labels::FLAVORS,
                "flavors",
                json!(Some(&self.flavors).filter(|all| !all.is_empty())),
            ),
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
                object["metadata"]["annotations"][mark] = match value {
                    Value::String(text) => text,
                    Value::Array(_) => self.flavors.join(","),
                    number => number.to_string(),
                }
                .into();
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
                "--flavor",
                !self.flavors.is_empty() && self.flavors != spec.flavors,
            ),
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
