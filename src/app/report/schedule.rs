//! A ScheduledSparkApplication, as a user reads it from the cluster.

use muster_api::{Span, Time};
use muster_dialects::read_status;
use muster_dialects::schedule::{NAMES, Status};
use muster_engine::Collection;
use muster_workload::view::Raw;
use serde_json::{Value, json};

use super::Work;
use super::text::{Cell, Tone, age, plain, table};

/// A run that is this late and has not been created is reported as overdue.
const OVERDUE: Span = Span::seconds(30);

pub struct Schedule {
    pub object: Raw,
    pub status: Status,
    spec: Value,
    /// The runs that still exist, latest first.
    pub runs: Vec<Work>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum ScheduleState {
    New,
    Scheduled,
    Suspended,
    /// A run is due, and the controller says why it has not been made.
    Blocked,
    /// A run is due, and the controller says nothing.
    Overdue,
    Invalid,
}

impl Schedule {
    /// Its runs are picked from `work`.
    pub fn new(object: Raw, mut work: Vec<Work>) -> Self {
        work.retain(|run| {
            run.object
                .meta
                .owners(NAMES.kind)
                .any(|owner| *owner == object.meta.uid)
        });
        work.sort_by_key(|run| {
            std::cmp::Reverse((run.object.meta.created, run.object.meta.name.clone()))
        });
        let spec = object
            .read::<Value>()
            .map(|mut all| all["spec"].take())
            .unwrap_or_default();
        Self {
            status: read_status(&object).ok().flatten().unwrap_or_default(),
            spec,
            object,
            runs: work,
        }
    }

    pub fn path(&self) -> String {
        Collection::of(&NAMES).object_path(&self.object.meta.namespace, &self.object.meta.name)
    }

    /// As `kubectl get -o name` writes it.
    pub fn reference(&self) -> String {
        format!(
            "{}.{}/{}",
            NAMES.kind.to_lowercase(),
            NAMES.group,
            self.object.meta.name
        )
    }

    /// The merge patch that suspends or resumes it. `None` if it is so already.
    pub fn suspension(&self, suspend: bool) -> Option<Value> {
        let patch =
            json!({"metadata": {"uid": self.object.meta.uid}, "spec": {"suspend": suspend}});
        ((self.spec["suspend"] == true) != suspend).then_some(patch)
    }

    /// The schedule's state, and a message for it.
    pub fn state(&self, now: Time) -> (ScheduleState, String) {
        let status = &self.status;
        match status.next_run {
            _ if status.schedule_state == "FailedValidation" => {
                (ScheduleState::Invalid, status.reason.clone())
            }
            _ if self.spec["suspend"] == true => (
                ScheduleState::Suspended,
                "spec.suspend is true, so no run starts".into(),
            ),
            _ if !status.reason.is_empty() => (ScheduleState::Blocked, status.reason.clone()),
            None => (
                ScheduleState::New,
                "the controller has not seen it yet".into(),
            ),
            Some(due) if due + OVERDUE < now => (
                ScheduleState::Overdue,
                format!(
                    "a run was due {} ago, and has not been made",
                    age(now - due)
                ),
            ),
            Some(due) if due <= now => (ScheduleState::Scheduled, "a run is due now".into()),
            Some(due) => (
                ScheduleState::Scheduled,
                format!("the next run is due in {} ({due})", age(due - now)),
            ),
        }
    }

    /// Text for a terminal: coloured, with control characters escaped.
    pub fn describe(&self, now: Time) -> String {
        let (meta, (state, message)) = (&self.object.meta, self.state(now));
        let field = |name: &str| self.spec[name].as_str().unwrap_or_default().to_owned();
        let ago = |time: Option<Time>| {
            time.map(|time| format!("{} ago", age(now - time)))
                .unwrap_or_default()
        };
        let facts = [
            ("Name:", self.reference()),
            ("Namespace:", meta.namespace.to_string()),
            (
                "Age:",
                meta.created
                    .map(|created| age(now - created))
                    .unwrap_or_default(),
            ),
            ("State:", format!("{state:?}")),
            ("Message:", message),
            ("Schedule:", field("schedule")),
            ("Time zone:", field("timeZone")),
            ("Concurrency:", field("concurrencyPolicy")),
            ("Last run:", ago(self.status.last_run)),
        ];
        let facts = facts.into_iter().filter(|(_, text)| !text.is_empty());
        let facts = table(&Vec::from_iter(
            facts.map(|(name, text)| vec![plain(name), plain(text)]),
        ));
        let row = |run: &Work| -> Vec<Cell> {
            let (meta, summary) = (&run.object.meta, run.summary());
            let state = (summary.tone(), summary.word());
            vec![
                plain(&meta.name),
                state,
                plain(ago(meta.created)),
                plain(summary.message),
            ]
        };
        match table(&Vec::from_iter(self.runs.iter().map(row))).as_str() {
            "" => facts,
            runs => format!(
                "{facts}\n\n{}\n  {}",
                Tone::Strong.paint("Runs:"),
                runs.replace('\n', "\n  ")
            ),
        }
    }
}
