//! One wrapper's state machine.
//!
//! `advance` turns a record and what is observed into the next record. `effects` says what must be done to the cluster
//! so that it matches a record. The caller stores a record before it acts on it, so both can be repeated after a crash.

mod absence;
mod attempt;
mod effects;
mod ending;
mod failing;
mod item;
mod observed;
mod pods;
mod record;
mod size;
mod waiting;

use std::cell::Cell;
use std::sync::Arc;

pub use effects::{Effect, effects, runs_on};
pub use ending::retry_after;
use muster_api::{ItemStatus, Span, State, Time, Timeouts, Why, WrapperSpec, WrapperStatus};
pub use observed::{DELETE, Finding, Observed, Seen, Sighting};
pub use record::{admit, describe, must_be_stored, new_record, noted_refusal};
pub use waiting::is_returning;

use crate::item::{Blueprint, Item};
use crate::view::Pod;

const START_TIMEOUT: Span = Span::seconds(600);

/// What the world outside the wrapper has to say about it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Verdict {
    #[default]
    Nothing,
    /// What it, or its gated pods, wait for.
    Wait(Why),
    /// It can never be admitted.
    Refuse(Why),
    /// Its room is taken back.
    Evict(String),
    /// One of its pods uses a resource that its node marks as unhealthy.
    Unhealthy(String),
    /// It is starting, and can no longer start whole.
    RoomLost(String),
    /// It is to run again, as this revision.
    Edited(String),
}

/// The time of one step. It remembers the earliest deadline that was asked about and has not passed.
#[derive(Debug)]
pub struct Clock {
    pub now: Time,
    /// Since when Muster has been able to act.
    present_since: Time,
    alarm: Cell<Option<Time>>,
}

impl Clock {
    pub fn at(now: Time) -> Self {
        Self::after_absence(Time::default(), now)
    }

    pub fn after_absence(present_since: Time, now: Time) -> Self {
        Self { now, present_since, alarm: Cell::new(None) }
    }

    /// The start of a wait for something that Muster must do. Time in which it could not act does not count.
    pub fn not_before_return(&self, since: Time) -> Time {
        since.max(self.present_since)
    }

    /// As `expired`, for something that cannot happen without Muster.
    fn expired_in_presence(&self, since: Option<Time>, timeout: Option<Span>) -> Option<Span> {
        self.expired(since.map(|since| self.not_before_return(since)), timeout)
    }

    pub fn passed(&self, deadline: Time) -> bool {
        if deadline > self.now {
            self.alarm.set(Some(self.alarm.get().map_or(deadline, |alarm| alarm.min(deadline))));
        }
        deadline <= self.now
    }

    /// The timeout, if it is set, is not zero, and has run out.
    fn expired(&self, since: Option<Time>, timeout: Option<Span>) -> Option<Span> {
        timeout.filter(|timeout| *timeout > Span::ZERO && since.is_some_and(|since| self.passed(since + *timeout)))
    }

    /// When the wrapper must be looked at again, even if nothing happens.
    pub fn alarm(&self) -> Option<Time> {
        self.alarm.get()
    }
}

/// All that a step decides on, apart from the record.
pub struct Situation<'a> {
    pub spec: &'a WrapperSpec,
    /// The spec's, with its queue's defaults.
    pub timeouts: Timeouts,
    /// Once there has been an attempt, its items are the record's, position by position.
    pub blueprint: &'a Blueprint,
    pub observed: &'a Observed,
    pub verdict: Verdict,
    pub clock: &'a Clock,
}

/// One item: what it is, what is seen of it, and what is recorded.
pub type Part<'a> = (&'a Item, &'a Seen, &'a ItemStatus);

impl Situation<'_> {
    pub fn parts<'a>(&'a self, record: &'a WrapperStatus) -> impl Iterator<Item = Part<'a>> + Clone {
        let known = self.blueprint.items.iter().zip(&self.observed.items);
        known.zip(&record.items).map(|((item, seen), status)| (item, seen, status))
    }

    /// The live pods that an item's end waits for. One that neither stops nor may be forced is only charged.
    fn awaited_pods<'a>(&'a self, seen: &'a Seen) -> impl Iterator<Item = &'a Arc<Pod>> {
        let is_stuck =
            |pod: &Pod| self.observed.is_deletion_refused() && pod.overdue_at().is_some_and(|at| self.clock.passed(at));
        seen.pods.iter().filter(move |pod| pod.is_live() && !is_stuck(pod))
    }

    fn has_awaited_pods(&self, seen: &Seen) -> bool {
        !seen.joining.is_empty() || self.awaited_pods(seen).next().is_some()
    }

    fn start_timeout(&self) -> Option<Span> {
        self.timeouts.start.or((self.spec.min_available != Some(0)).then_some(START_TIMEOUT))
    }
}

pub fn advance(situation: &Situation, record: &WrapperStatus) -> WrapperStatus {
    let mut next = record.clone();
    match record.state {
        _ if let Verdict::Edited(revision) = &situation.verdict => {
            ending::start_afresh(&mut next, revision, situation.clock.now)
        }
        State::Pending => waiting::in_line(situation, &mut next),
        State::Suspended | State::Requeuing => waiting::between_attempts(situation, &mut next),
        State::Starting | State::Running | State::RunningHoldCompletion => attempt::advance(situation, &mut next),
        State::Completed | State::Failed => {
            let has_live_pods =
                |(item, seen, status): Part| seen.has_live_pods() && runs_on(situation, record, item, status);
            if let Verdict::Evict(message) = &situation.verdict
                && situation.parts(record).any(has_live_pods)
            {
                next.reclaimed.clone_from(message);
            }
        }
    }
    if !record.state.is_active() {
        for (status, seen) in next.items.iter_mut().zip(&situation.observed.items) {
            let live = seen.pod_counts();
            (status.pods.pending, status.pods.running) = (live.pending, live.running);
        }
    }
    record::note_refusal(&mut next, situation.observed.refusal.as_deref());
    record::summarise(&mut next, situation.clock.now);
    next
}

#[cfg(test)]
mod tests;
