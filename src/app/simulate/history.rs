//! What happened in one replay.

use muster_api::{Resources, Span, Time, Why};
use smol_str::SmolStr;

use super::scenario::Policy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Completed,
    /// It ran into its timeout.
    Killed,
    Evicted,
}

/// A time in which some pods of a job, all alike, stood on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Stay {
    /// `None` in an elastic pool.
    pub node: Option<SmolStr>,
    pub from: Time,
    pub until: Time,
    pub amount: Resources,
}

/// An attempt that is over.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub from: Time,
    pub until: Time,
    pub ending: Ending,
    pub stays: Vec<Stay>,
}

/// What became of one job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Course {
    /// Each time in line that had an end: a start, or a timeout.
    pub waits: Vec<(Time, Time)>,
    pub runs: Vec<Run>,
    /// When it gave up a pod beyond its minimum.
    pub shrinks: Vec<Time>,
    /// Why it was left in line, or gave up there.
    pub stuck: Option<Why>,
    /// Since when it has been in line, if it still is.
    pub in_line: Option<Time>,
}

impl Course {
    /// All its time in line before its last start.
    pub fn wait(&self) -> Option<Span> {
        let waits = self.waits.iter().take(self.runs.len()).map(|(from, until)| (*until - *from).as_millis());
        (!self.runs.is_empty()).then(|| Span::millis(waits.sum()))
    }

    pub fn ended(&self, ending: Ending) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.ending == ending)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct History {
    pub policy: Option<Policy>,
    /// In the order of the scenario's jobs.
    pub courses: Vec<Course>,
    /// The first submission.
    pub from: Time,
    /// The last end of an attempt.
    pub until: Time,
}

impl History {
    pub fn title(&self) -> String {
        self.policy.map_or("As configured".into(), |policy| policy.to_string())
    }
}
