//! What happened in one replay.

use std::sync::Arc;

use muster_api::{Resources, Span, Time, Why};
use smol_str::SmolStr;

use super::scenario::Policy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Completed,
    /// The attempt reached its timeout.
    Killed,
    Evicted,
}

/// What some pods of a job requested on one node, from their common start to their common end.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeUsage {
    /// `None` in an elastic pool.
    pub node: Option<SmolStr>,
    pub from: Time,
    pub until: Time,
    /// Shared by the entries of a run that have the same amount, since a large job has thousands.
    pub amount: Arc<Resources>,
}

/// An attempt that is over.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub from: Time,
    pub until: Time,
    pub ending: Ending,
    pub flavor: Option<SmolStr>,
    pub usage: Vec<NodeUsage>,
}

/// What became of one job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobHistory {
    /// Each period in which the job was pending and that has ended, with a start or a timeout.
    pub waits: Vec<(Time, Time)>,
    pub runs: Vec<Run>,
    /// When the job gave up a pod beyond its minimum.
    pub shrinks: Vec<Time>,
    /// Why the job was still pending at the end, or timed out while pending.
    pub stuck: Option<Why>,
    /// `None` unless the job is still pending.
    pub pending_since: Option<Time>,
    /// The first estimate of the job's first start, if estimates were asked for.
    pub estimate: Option<Time>,
}

impl JobHistory {
    /// How long the job was pending in all, before its last start.
    pub fn wait(&self) -> Option<Span> {
        let waits = self
            .waits
            .iter()
            .take(self.runs.len())
            .map(|(from, until)| (*until - *from).as_millis());
        (!self.runs.is_empty()).then(|| Span::millis(waits.sum()))
    }

    pub fn ended(&self, ending: Ending) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.ending == ending)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct History {
    pub policy: Option<Policy>,
    pub has_estimates: bool,
    /// In the order of the scenario's jobs.
    pub jobs: Vec<JobHistory>,
    /// The first submission.
    pub from: Time,
    /// The last end of an attempt.
    pub until: Time,
}

impl History {
    pub fn title(&self) -> String {
        self.policy
            .map_or("As configured".into(), |policy| policy.to_string())
    }
}
