//! The time of one step, and the earliest deadline at which the step must be run again.

use std::cell::Cell;

use muster_api::{Span, Time};

/// The time of one step. Ask it about every deadline through `passed`: it remembers the earliest one that is still
/// ahead, so that the wrapper is stepped again then. A deadline that is compared with `now` directly would wake nobody.
#[derive(Debug)]
pub struct Clock {
    pub now: Time,
    /// When the controller last became able to act, after a restart or an outage.
    pub(super) active_since: Time,
    next_deadline: Cell<Option<Time>>,
}

impl Clock {
    pub fn at(now: Time) -> Self {
        Self::after_downtime(Time::default(), now)
    }

    pub fn after_downtime(active_since: Time, now: Time) -> Self {
        Self {
            now,
            active_since,
            next_deadline: Cell::new(None),
        }
    }

    /// Moves the start of a wait for Muster past the controller's downtime, so that the downtime fails nobody's work.
    pub fn excluding_downtime(&self, since: Time) -> Time {
        since.max(self.active_since)
    }

    /// As `expired`, for a wait that cannot end while the controller is down.
    pub(super) fn expired_excluding_downtime(
        &self,
        since: Option<Time>,
        timeout: Option<Span>,
    ) -> Option<Span> {
        self.expired(since.map(|since| self.excluding_downtime(since)), timeout)
    }

    pub fn passed(&self, deadline: Time) -> bool {
        if deadline > self.now {
            self.next_deadline.set(Some(
                self.next_deadline
                    .get()
                    .map_or(deadline, |next| next.min(deadline)),
            ));
        }
        deadline <= self.now
    }

    /// The timeout, if it is set, is not zero, and has run out.
    pub(super) fn expired(&self, since: Option<Time>, timeout: Option<Span>) -> Option<Span> {
        timeout.filter(|timeout| {
            *timeout > Span::ZERO && since.is_some_and(|since| self.passed(since + *timeout))
        })
    }

    /// When the wrapper must be stepped again, even if no event arrives.
    pub fn next_deadline(&self) -> Option<Time> {
        self.next_deadline.get()
    }
}
