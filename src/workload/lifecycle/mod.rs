//! One wrapper's state machine.
//!
//! `advance` turns a record and what is observed into the next record. `effects` says what must be done to the cluster
//! so that it matches a record. The caller stores a record before it acts on it, so both can be repeated after a crash.

mod attempt;
mod downtime;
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
pub use observed::{ApiFeedback, DELETE, ObjectState, Observed, ObservedItem};
pub use record::{admit, list_items, must_be_stored, new_record, noted_refusal};
pub use waiting::is_returning;

use crate::item::{Item, ValidatedItems};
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
    active_since: Time,
    next_deadline: Cell<Option<Time>>,
}

impl Clock {
    pub fn at(now: Time) -> Self {
        Self::after_downtime(Time::default(), now)
    }

    pub fn after_downtime(active_since: Time, now: Time) -> Self {
        Self { now, active_since, next_deadline: Cell::new(None) }
    }

    /// The start of a wait for something that Muster must do. Time in which it could not act does not count.
    pub fn excluding_downtime(&self, since: Time) -> Time {
        since.max(self.active_since)
    }

    /// As `expired`, for something that cannot happen without Muster.
    fn expired_excluding_downtime(&self, since: Option<Time>, timeout: Option<Span>) -> Option<Span> {
        self.expired(since.map(|since| self.excluding_downtime(since)), timeout)
    }

    pub fn passed(&self, deadline: Time) -> bool {
        if deadline > self.now {
            self.next_deadline.set(Some(self.next_deadline.get().map_or(deadline, |next| next.min(deadline))));
        }
        deadline <= self.now
    }

    /// The timeout, if it is set, is not zero, and has run out.
    fn expired(&self, since: Option<Time>, timeout: Option<Span>) -> Option<Span> {
        timeout.filter(|timeout| *timeout > Span::ZERO && since.is_some_and(|since| self.passed(since + *timeout)))
    }

    /// When the wrapper must be looked at again, even if nothing happens.
    pub fn next_deadline(&self) -> Option<Time> {
        self.next_deadline.get()
    }
}

/// All that a step decides on, apart from the record.
pub struct StepInput<'a> {
    pub spec: &'a WrapperSpec,
    /// The spec's, with its queue's defaults.
    pub timeouts: Timeouts,
    /// Once there has been an attempt, its items are the record's, position by position.
    pub validated: &'a ValidatedItems,
    pub observed: &'a Observed,
    pub verdict: Verdict,
    pub clock: &'a Clock,
}

/// One item: what it is, what is seen of it, and what is recorded.
pub type ItemView<'a> = (&'a Item, &'a ObservedItem, &'a ItemStatus);

impl StepInput<'_> {
    pub fn items<'a>(&'a self, record: &'a WrapperStatus) -> impl Iterator<Item = ItemView<'a>> + Clone {
        let known = self.validated.items.iter().zip(&self.observed.items);
        known.zip(&record.items).map(|((item, seen), status)| (item, seen, status))
    }

    /// The live pods that an item's end waits for. One that neither stops nor may be forced is only charged.
    fn awaited_pods<'a>(&'a self, seen: &'a ObservedItem) -> impl Iterator<Item = &'a Arc<Pod>> {
        let is_stuck =
            |pod: &Pod| self.observed.is_deletion_refused() && pod.overdue_at().is_some_and(|at| self.clock.passed(at));
        seen.pods.iter().filter(move |pod| pod.is_live() && !is_stuck(pod))
    }

    fn has_awaited_pods(&self, seen: &ObservedItem) -> bool {
        !seen.joining.is_empty() || self.awaited_pods(seen).next().is_some()
    }

    fn start_timeout(&self) -> Option<Span> {
        self.timeouts.start.or((self.spec.min_available != Some(0)).then_some(START_TIMEOUT))
    }
}

pub fn advance(input: &StepInput, record: &WrapperStatus) -> WrapperStatus {
    let mut next = record.clone();
    match record.state {
        _ if let Verdict::Edited(revision) = &input.verdict => {
            ending::start_afresh(&mut next, revision, input.clock.now)
        }
        State::Pending => waiting::in_line(input, &mut next),
        State::Suspended | State::Requeuing => waiting::between_attempts(input, &mut next),
        State::Starting | State::Running | State::RunningHoldCompletion => attempt::advance(input, &mut next),
        State::Completed | State::Failed => {
            let has_live_pods =
                |(item, seen, status): ItemView| seen.has_live_pods() && runs_on(input, record, item, status);
            if let Verdict::Evict(message) = &input.verdict
                && input.items(record).any(has_live_pods)
            {
                next.reclaimed.clone_from(message);
            }
        }
    }
    if !record.state.is_active() {
        for (status, seen) in next.items.iter_mut().zip(&input.observed.items) {
            let live = seen.pod_counts();
            (status.pods.pending, status.pods.running) = (live.pending, live.running);
        }
    }
    record::note_refusal(&mut next, input.observed.refusal.as_deref());
    record::summarise(&mut next, input.clock.now);
    next
}

#[cfg(test)]
mod tests;
