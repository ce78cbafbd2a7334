//! A one-line summary of work, whether or not it has a record.

use muster_api::{State, Time};
use muster_dialects::migration::{Progress, migration_of};

use super::Work;
use super::text::Tone;

const DELETING: &str = "Deleting";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub state: State,
    /// The controller writes no status to an object that is being deleted, so `state` is then only the last one.
    pub is_deleting: bool,
    /// Why, in one word. Without a record it is `New`, `Inherited` or `Unreadable`.
    pub reason: String,
    pub message: String,
    /// Empty until Muster has chosen one.
    pub queue: String,
    /// When it entered this state, if that is known.
    pub since: Option<Time>,
}

impl Work {
    pub fn summary(&self) -> Summary {
        let (meta, last) = (&self.object.meta, self.last_summary());
        let Some(since) = meta.deleted else {
            return last;
        };
        let awaited = |finalizer: &String| match finalizer.as_str() {
            "foregroundDeletion" => "its objects and pods to go".to_owned(),
            other => format!("the finalizer {other}"),
        };
        let awaited = Vec::from_iter(meta.finalizers.iter().map(awaited)).join(" and ");
        let message = format!(
            "it is being deleted{}{awaited}",
            if awaited.is_empty() {
                ""
            } else {
                ", and waits for "
            }
        );
        Summary {
            is_deleting: true,
            reason: DELETING.into(),
            message,
            since: Some(since),
            ..last
        }
    }

    /// The flavor in which it runs, or has ended. Work that is back in line may get another.
    pub fn flavor(&self) -> Option<&str> {
        let record = self.record.as_ref()?;
        let is_bound =
            record.state.is_active() || record.state.is_final() || record.is_keeping_room();
        record.flavor.as_deref().filter(|_| is_bound)
    }

    fn last_summary(&self) -> Summary {
        if let Some(record) = &self.record {
            let (reason, message, queue) = (
                record.reason.to_string(),
                record.message.clone(),
                record.queue.clone(),
            );
            return Summary {
                state: record.state,
                is_deleting: false,
                reason,
                message,
                queue,
                since: Some(record.since),
            };
        }
        let without = |state, reason: &str, message: &str, since| Summary {
            state,
            is_deleting: false,
            reason: reason.into(),
            message: message.into(),
            queue: String::new(),
            since,
        };
        let inherited = |state, message, since| without(state, "Inherited", message, since);
        let progress = migration_of(self.dialect.names())
            .map(|one| one.progress(&self.object.read().unwrap_or_default(), &[]));
        match (progress, self.dialect.record(&self.object)) {
            (Some(Progress::Ended { succeeded, at }), _) => inherited(
                if succeeded {
                    State::Completed
                } else {
                    State::Failed
                },
                "another operator ran it",
                at,
            ),
            (Some(Progress::Running(_)), _) => {
                inherited(State::Running, "another operator started it", None)
            }
            (Some(Progress::Waiting(_)), _) => {
                inherited(State::Pending, "another operator left it waiting", None)
            }
            (_, Err(cause)) => without(State::Pending, "Unreadable", &cause.to_string(), None),
            _ => without(
                State::Pending,
                "New",
                "the controller has not seen it yet",
                self.object.meta.created,
            ),
        }
    }
}

impl Summary {
    /// Its state, or `Deleting`.
    pub fn word(&self) -> String {
        if self.is_deleting {
            DELETING.into()
        } else {
            format!("{:?}", self.state)
        }
    }

    pub fn tone(&self) -> Tone {
        if self.is_deleting {
            Tone::Faint
        } else {
            Tone::of(self.state)
        }
    }

    /// Such as `Pending (NodesFull): needs 4 cpu`, coloured and escaped for a terminal.
    pub fn line(&self) -> String {
        let state = self.word();
        let reason = if self.reason == state {
            String::new()
        } else {
            format!(" ({})", self.reason)
        };
        let colon = if self.message.is_empty() { "" } else { ": " };
        self.tone().paint(&state) + &Tone::Plain.paint(&format!("{reason}{colon}{}", self.message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(kind: &str, status: &str) -> String {
        let work = Work::example(
            kind,
            &format!("{{metadata: {{name: a}}, spec: {{}}, status: {status}}}"),
        );
        anstream::adapter::strip_str(&work.summary().line()).to_string()
    }

    #[test]
    fn work_has_a_state_with_a_record_and_without() {
        let kubeflow = "sparkapplication.sparkoperator.k8s.io";
        assert_eq!(
            line("wrapper", "null"),
            "Pending (New): the controller has not seen it yet"
        );
        assert_eq!(
            line("wrapper", "{state: Completed, reason: Completed}"),
            "Completed"
        );
        assert_eq!(
            line(
                "wrapper",
                r#"{state: Failed, reason: ItemFailed, message: "a\e[2J"}"#
            ),
            "Failed (ItemFailed): a\\u{1b}[2J"
        );
        assert_eq!(
            line(kubeflow, "{applicationState: {state: FAILED}}"),
            "Failed (Inherited): another operator ran it"
        );
        assert!(
            line(kubeflow, "{applicationState: {state: RUNNING}}")
                .starts_with("Running (Inherited)")
        );
    }
}
