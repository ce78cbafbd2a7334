//! Why a piece of work is where it is, for how long, and what can be done about it.

mod attempt;
pub mod excerpt;
mod holders;
mod plain_advice;
mod remedies;
mod schedule;
#[cfg(test)]
mod tests;
mod text;
mod waiting;

use muster_api::{Reason, State, Time};
use muster_dialects::edits;
use muster_engine::Snapshot;
use muster_workload::lifecycle::new_record;
use serde::Serialize;

use self::attempt::EarlierAttempt;
pub use self::attempt::{Descendants, FailedPod, Holdup};
pub use self::holders::OtherWork;
pub use self::remedies::Remedy;
pub use self::schedule::ScheduleExplanation;
pub use self::waiting::{Waiting, never_fits};
use super::Work;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    /// For plain work, the name of the Wrapper that Muster keeps for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wrapper: Option<String>,
    /// `None` where Muster has no record of it.
    pub state: Option<State>,
    pub reason: Reason,
    /// The state and the reason are then only the last that the controller wrote.
    pub deleting: bool,
    /// The controller's own words.
    pub message: String,
    pub since: Time,
    /// When this was worked out.
    pub at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    /// The pods that failed in the latest attempt. The first is the cause.
    pub failures: Vec<FailedPod>,
    /// What an attempt, or the next one, waits on.
    pub holdups: Vec<Holdup>,
    pub earlier_attempts: Vec<EarlierAttempt>,
    pub remedies: Vec<Remedy>,
    /// What the user may not read, and what the explanation lacks because of that.
    pub unseen: Vec<String>,
}

impl Explanation {
    fn plain(work: &Work, at: Time) -> Self {
        let meta = &work.object.meta;
        let record = work
            .record
            .clone()
            .unwrap_or_else(|| new_record(meta.created.unwrap_or_default()));
        // After an invalid edit, the work runs with another spec than the user sees, and its state does not say so.
        let words = [work.summary().message]
            .into_iter()
            .chain(edits::invalid_edit(&record).cloned());
        Self {
            kind: work.kind().name,
            namespace: meta.namespace.to_string(),
            name: work.name().into(),
            wrapper: work.plain.as_ref().map(|_| meta.name.to_string()),
            state: work.record.as_ref().map(|record| record.state),
            reason: record.reason,
            deleting: meta.deleted.is_some(),
            message: Vec::from_iter(words.filter(|part| !part.is_empty())).join("; "),
            since: meta.deleted.unwrap_or(record.since),
            at,
            waiting: None,
            failures: Vec::new(),
            holdups: Vec::new(),
            earlier_attempts: attempt::earlier(None, &record).collect(),
            remedies: Vec::new(),
            unseen: Vec::new(),
        }
    }

    pub fn of_waiting(work: &Work, snapshot: &Snapshot) -> Self {
        let (key, plain) = (work.object.meta.key(), Self::plain(work, snapshot.now));
        // The controller judges this from the user's own objects, and the Wrapper then has no gang to compare.
        let lacks_gang = [Reason::GangIncomplete, Reason::InvalidSpec].contains(&plain.reason);
        if work.plain.is_some() && lacks_gang {
            return Self {
                remedies: Vec::from_iter(remedies::of_state(work, None)),
                ..plain
            };
        }
        let mut remedies = Vec::from_iter(remedies::of_state(
            work,
            snapshot.obstacle(&key).map(|why| why.reason),
        ));
        let Some(inquiry) = snapshot
            .inquiry(&key)
            .filter(|_| snapshot.fault(&key).is_none())
        else {
            let unseen = snapshot
                .fault(&key)
                .map(|fault| format!("its gang cannot be worked out here: {fault}"));
            return Self {
                remedies,
                unseen: Vec::from_iter(unseen),
                ..plain
            };
        };
        let (waiting, tried) = Waiting::new(work, snapshot, &inquiry);
        remedies.extend(remedies::of_waiting(work, &waiting, &tried, snapshot));
        Self {
            waiting: Some(waiting),
            remedies,
            unseen: snapshot.unseen.clone(),
            ..plain
        }
    }

    /// Explains work in any state but Pending.
    pub fn of_started(work: &Work, descendants: &Descendants, now: Time) -> Self {
        let mut answer = Self::plain(work, now);
        if answer.deleting {
            return Self {
                holdups: Vec::from_iter(descendants.remaining()),
                unseen: descendants.unseen.clone(),
                ..answer
            };
        }
        for inner in &descendants.inner {
            let item = inner
                .object
                .meta
                .membership()
                .map(|member| member.item.to_string());
            answer.earlier_attempts.extend(
                inner
                    .record
                    .iter()
                    .flat_map(|own| attempt::earlier(item.clone(), own)),
            );
        }
        (answer.failures, answer.holdups) =
            (descendants.failures(work), descendants.holdups(work, now));
        answer.remedies.extend(
            answer
                .failures
                .first()
                .and_then(remedies::of_cause)
                .into_iter()
                .chain(remedies::of_holdups(work, &answer.holdups))
                .chain(remedies::of_state(work, None)),
        );
        Self {
            unseen: descendants.unseen.clone(),
            ..answer
        }
    }
}
