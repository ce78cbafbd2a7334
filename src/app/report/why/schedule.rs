//! Why a schedule makes no run, or when it makes the next.

use muster_api::Time;
use muster_dialects::schedule::NAMES;
use serde::Serialize;

use super::remedies::{Kind, remedy};
use super::{Explanation, Remedy, text};
use crate::app::report::schedule::{Schedule, ScheduleState};
use crate::app::report::text::{Tone, safe_lines};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleExplanation {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub state: ScheduleState,
    pub message: String,
    pub next_run: Option<Time>,
    pub remedies: Vec<Remedy>,
    pub latest_run: Option<Explanation>,
}

impl ScheduleExplanation {
    pub fn new(schedule: &Schedule, latest_run: Option<Explanation>, now: Time) -> Self {
        let (meta, (state, message)) = (&schedule.object.meta, schedule.state(now));
        let resume = format!(
            "muster resume -n {} {}",
            meta.namespace,
            schedule.reference()
        );
        let remedy = match state {
            ScheduleState::Suspended => {
                Some(remedy(Kind::Other, "Resume it.", Some(resume)).patching(&NAMES, meta))
            }
            ScheduleState::Invalid => Some(remedy(
                Kind::Other,
                "Fix its spec; it then goes on by itself.",
                None,
            )),
            ScheduleState::New | ScheduleState::Overdue => Some(remedy(
                Kind::Other,
                "If that lasts, see whether a controller runs.",
                Some("muster doctor".into()),
            )),
            ScheduleState::Scheduled | ScheduleState::Blocked => None,
        };
        Self {
            kind: NAMES.kind,
            namespace: meta.namespace.to_string(),
            name: meta.name.to_string(),
            state,
            message,
            next_run: schedule
                .status
                .next_run
                .filter(|_| state != ScheduleState::Suspended),
            remedies: Vec::from_iter(remedy),
            latest_run,
        }
    }

    /// Text for a terminal: coloured, with control characters escaped.
    pub fn text(&self) -> String {
        let title = Tone::Strong.paint(&format!("{} {}/{}", self.kind, self.namespace, self.name));
        let parts = [
            format!("{title} is {:?}\n{}", self.state, safe_lines(&self.message)),
            text::of_remedies(&self.remedies),
            self.latest_run
                .as_ref()
                .map(|run| format!("Its latest run:\n{}", run.text()))
                .unwrap_or_default(),
        ];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n\n")
    }
}
