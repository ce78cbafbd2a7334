//! The time of one step, and the earliest deadline at which the step must be run again.

use std::cell::Cell;

use muster_api::{Span, Time};

/// The time of one step. It remembers the earliest deadline that was asked about and has not passed.
#[derive(Debug)]
pub struct Clock {
    pub now: Time,
    /// Since when Muster has been able to act.
    pub(super) active_since: Time,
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
    pub(super) fn expired_excluding_downtime(&self, since: Option<Time>, timeout: Option<Span>) -> Option<Span> {
        self.expired(since.map(|since| self.excluding_downtime(since)), timeout)
    }

    pub fn passed(&self, deadline: Time) -> bool {
        if deadline > self.now {
            self.next_deadline.set(Some(self.next_deadline.get().map_or(deadline, |next| next.min(deadline))));
        }
        deadline <= self.now
    }

    /// The timeout, if it is set, is not zero, and has run out.
    pub(super) fn expired(&self, since: Option<Time>, timeout: Option<Span>) -> Option<Span> {
        timeout.filter(|timeout| *timeout > Span::ZERO && since.is_some_and(|since| self.passed(since + *timeout)))
    }

    /// When the wrapper must be looked at again, even if nothing happens.
    pub fn next_deadline(&self) -> Option<Time> {
        self.next_deadline.get()
    }
}
