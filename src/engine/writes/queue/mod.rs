//! Orders and limits requests, and backs off after failures.
//!
//! Reconcilers ask for the same thing again and again. Each purpose is under way at most once, and is remembered until
//! the watch has had time to show what the request did.

use std::collections::{BTreeMap, VecDeque};

use muster_api::{Growth, Span, Time};
use muster_workload::lifecycle::Clock;
use muster_workload::view::Key;
use smol_str::SmolStr;

use crate::delay_queue::DelayQueue;
use crate::protocol::{Action, Purpose, Reply, Request};

/// The budget of requests in flight. Statuses have a second one of this size.
const IN_FLIGHT: usize = 64;
/// So that a slow webhook in one namespace leaves room for the others.
const IN_FLIGHT_PER_NAMESPACE: usize = 16;
/// Gates have a budget of their own. Each pod needs two writes, and a Job's pods are created hundreds at a time.
const GATES_IN_FLIGHT: usize = 128;
const GATES_PER_NAMESPACE: usize = 64;
/// A namespace may have this many of each class in flight even when slow namespaces have used up the budget.
const ALWAYS_PER_NAMESPACE: usize = 2;
/// Even so, no more than this many times a budget is in flight.
const STRETCH: usize = 4;
const BACKGROUND_PER_NAMESPACE: usize = 4;
/// While there is a backlog, one background request is sent in this time.
const BACKGROUND_GAP: Span = Span::seconds(1);
const FIRST_BACKOFF: Span = Span::millis(100);
const LONGEST_BACKOFF: Span = Span::seconds(30);
const LONGEST_BACKOFF_BACKGROUND: Span = Span::seconds(300);
/// How long the watch gets to show what a request has done, before it is sent again.
const WATCH_LAG: Span = Span::seconds(10);
/// How long after its last request the engine counts as busy.
const BUSY_FOR: Span = Span::seconds(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// The reply itself has told the engine what it needs.
    Final,
    /// The request has worked, and must not be repeated while the cache still shows the old state.
    AwaitsWatch,
    Failed,
}

/// How much work other than statuses is being sent.
#[derive(Clone, Copy)]
pub enum Load {
    Idle,
    Busy,
    /// Gangs are waiting for the API server, so that whatever else is sent slows them down.
    Backlogged,
}

/// The priority class of a request. Statuses hold results and admissions, so they go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Status,
    Work,
    Gate,
    Background,
}

impl Class {
    fn of(purpose: &Purpose, is_background: bool) -> Self {
        match purpose.action {
            Action::Status | Action::QueueStatus(_) | Action::SubtreeStatus => Self::Status,
            _ if is_background => Self::Background,
            Action::Nominate(_) | Action::Ungate(_) => Self::Gate,
            _ => Self::Work,
        }
    }

    /// The class whose budget this one uses, and the size of that budget.
    fn budget(self) -> (Self, usize) {
        match self {
            Self::Status => (self, IN_FLIGHT),
            Self::Work | Self::Background => (Self::Work, IN_FLIGHT),
            Self::Gate => (self, GATES_IN_FLIGHT),
        }
    }
}

/// What is remembered of the requests with one purpose.
#[derive(Debug, Default)]
struct Tracked {
    /// `None` while the request is queued or in flight.
    retry_at: Option<Time>,
    failures: u32,
    is_background: bool,
    /// The request was sent, and no reply has said whether it was carried out.
    in_doubt: bool,
    /// The same, of an earlier try.
    was_in_doubt: bool,
    /// The API server's last objection to the request.
    refusal: Option<String>,
}

/// The requests of one class in one namespace.
#[derive(Debug, Default)]
struct Lane {
    queued: VecDeque<(Purpose, Request)>,
    in_flight: usize,
}

#[derive(Debug, Default)]
pub struct RequestQueue {
    tracked: BTreeMap<Purpose, Tracked>,
    expiry: DelayQueue<Purpose>,
    lanes: BTreeMap<(SmolStr, Class), Lane>,
    /// By budget.
    in_flight: [usize; 3],
    /// Statuses that have no reply yet.
    statuses: usize,
    /// Requests that have no reply yet, apart from statuses and background requests.
    work: usize,
    /// When the last of those was queued.
    last_work: Time,
    last_background: Time,
}

impl RequestQueue {
    /// Whether a request may be made now. If it must back off first, the clock notes until when.
    pub fn may_send(&self, purpose: &Purpose, clock: &Clock) -> bool {
        self.tracked
            .get(purpose)
            .is_none_or(|request| request.retry_at.is_some_and(|until| clock.passed(until)))
    }

    /// Whether the watch has had time to show all that such a request can have done, even one whose reply was lost.
    pub fn is_settled(&self, purpose: &Purpose, clock: &Clock) -> bool {
        let is_past = |until: Time| clock.passed(until + WATCH_LAG);
        self.tracked
            .get(purpose)
            .is_none_or(|request| request.retry_at.is_some_and(is_past))
    }

    fn requests_of<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = (&'a Action, &'a Tracked)> {
        let from = self.tracked.range(
            Purpose {
                key: key.clone(),
                action: Action::Create(0, SmolStr::default()),
            }..,
        );
        from.take_while(move |(purpose, _)| purpose.key == *key)
            .map(|(purpose, request)| (&purpose.action, request))
    }

    fn creates_of<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = (&'a Action, &'a Tracked)> {
        self.requests_of(key)
            .take_while(|(action, _)| matches!(action, Action::Create(..)))
    }

    pub fn is_creating(&self, key: &Key) -> bool {
        self.creates_of(key)
            .any(|(_, request)| request.retry_at.is_none())
    }

    /// Whether a create of this wrapper may have been carried out, and the watch may have yet to show it.
    pub fn may_have_created(&self, key: &Key, clock: &Clock) -> bool {
        let is_settled = |action: &Action| {
            self.is_settled(
                &Purpose {
                    key: key.clone(),
                    action: action.clone(),
                },
                clock,
            )
        };
        self.creates_of(key)
            .any(|(action, request)| request.in_doubt && !is_settled(action))
    }

    /// Whether a request that starts a pod may have been carried out unanswered.
    pub fn may_have_started_pods(&self) -> bool {
        self.tracked.iter().any(|(purpose, request)| {
            request.in_doubt && matches!(purpose.action, Action::Ungate(_) | Action::Create(..))
        })
    }

    /// A wrapper's requests that were refused more than once in a row, with the API server's words. One that is not
    /// tried again after its back-off is no longer needed, and the clock notes that moment.
    pub fn refusals<'a>(
        &'a self,
        key: &'a Key,
        clock: &'a Clock,
    ) -> impl Iterator<Item = (&'a Action, &'a str)> {
        self.requests_of(key)
            .filter(|(_, request)| request.failures > 1 && request.refusal.is_some())
            .filter(|(_, request)| {
                request
                    .retry_at
                    .is_none_or(|until| !clock.passed(until + WATCH_LAG))
            })
            .filter_map(|(action, request)| Some((action, request.refusal.as_deref()?)))
    }

    /// Whether a wrapper has recent requests apart from its status, and all of them were carried out.
    pub fn has_only_succeeded(&self, key: &Key) -> bool {
        let mut tracked = self
            .requests_of(key)
            .filter(|(action, _)| **action != Action::Status)
            .peekable();
        tracked.peek().is_some()
            && tracked.all(|(_, request)| request.retry_at.is_some() && request.failures == 0)
    }

    fn is_backlogged(&self) -> bool {
        self.work >= IN_FLIGHT_PER_NAMESPACE
    }

    pub fn load(&self, now: Time) -> Load {
        if self.is_backlogged() {
            Load::Backlogged
        } else if now < self.last_work + BUSY_FOR {
            Load::Busy
        } else {
            Load::Idle
        }
    }

    /// Drops the creates of an ended attempt that have not been sent.
    pub fn cancel_creates(&mut self, key: &Key) {
        if !self.is_creating(key) {
            return;
        }
        for class in [Class::Work, Class::Background] {
            let Some(lane) = self.lanes.get_mut(&(key.namespace.clone(), class)) else {
                continue;
            };
            lane.queued.retain(|(purpose, _)| {
                let cancelled = purpose.key == *key && matches!(purpose.action, Action::Create(..));
                if cancelled {
                    // An earlier try may have been carried out.
                    match self
                        .tracked
                        .get_mut(purpose)
                        .filter(|request| request.in_doubt)
                    {
                        Some(request) => {
                            request.retry_at = Some(self.last_work);
                            self.expiry.add(purpose, self.last_work + WATCH_LAG);
                        }
                        None => drop(self.tracked.remove(purpose)),
                    }
                    self.work -= usize::from(class == Class::Work);
                }
                !cancelled
            });
        }
    }

    pub fn has_room_for_deferred(&self) -> bool {
        self.statuses < IN_FLIGHT / 2
    }

    pub fn submit(&mut self, purpose: Purpose, request: Request, now: Time) {
        let known = self.tracked.entry(purpose.clone()).or_default();
        (known.retry_at, known.is_background) = (None, request.is_background);
        self.expiry.remove(&purpose);
        let class = Class::of(&purpose, request.is_background);
        match class {
            Class::Status => self.statuses += 1,
            Class::Work | Class::Gate => (self.work, self.last_work) = (self.work + 1, now),
            Class::Background => {}
        }
        let queued = &mut self
            .lanes
            .entry((purpose.key.namespace.clone(), class))
            .or_default()
            .queued;
        // A nominated pod is ungated before the next is nominated, so that kube-scheduler gets work early.
        let lifts = |purpose: &Purpose| matches!(purpose.action, Action::Ungate(_));
        let place = if lifts(&purpose) {
            queued.partition_point(|(ahead, _)| lifts(ahead))
        } else {
            queued.len()
        };
        queued.insert(place, (purpose, request));
    }

    /// The requests that may go out now.
    pub fn release(&mut self, now: Time) -> Vec<(Purpose, Request)> {
        while let Some(purpose) = self.expiry.pop_due(now) {
            self.tracked.remove(&purpose);
        }
        let mut released = Vec::new();
        let background_limit = if self.is_backlogged() {
            usize::from(now >= self.last_background + BACKGROUND_GAP)
        } else {
            BACKGROUND_PER_NAMESPACE
        };
        loop {
            let limit = |class: Class| {
                let (budget, size) = class.budget();
                let in_flight = self.in_flight[budget as usize];
                match class {
                    Class::Background if in_flight < size => background_limit,
                    Class::Background => 0,
                    _ if in_flight >= size * STRETCH => 0,
                    _ if in_flight >= size => ALWAYS_PER_NAMESPACE,
                    Class::Status => IN_FLIGHT,
                    Class::Work => IN_FLIGHT_PER_NAMESPACE,
                    Class::Gate => GATES_PER_NAMESPACE,
                }
            };
            let open = self.lanes.iter_mut().filter(|((_, class), lane)| {
                !lane.queued.is_empty() && lane.in_flight < limit(*class)
            });
            let Some((&(_, class), lane)) =
                open.min_by_key(|((_, class), lane)| (*class, lane.in_flight))
            else {
                return released;
            };
            lane.in_flight += 1;
            if let Some((purpose, request)) = lane.queued.pop_front() {
                self.tracked
                    .entry(purpose.clone())
                    .and_modify(|request| request.in_doubt = true);
                released.push((purpose, request));
            }
            self.last_background = if class == Class::Background {
                now
            } else {
                self.last_background
            };
            self.in_flight[class.budget().0 as usize] += 1;
        }
    }

    pub fn finish(&mut self, purpose: &Purpose, outcome: Outcome, reply: &Reply, now: Time) {
        let Tracked {
            failures,
            is_background,
            was_in_doubt,
            ..
        } = self.tracked.remove(purpose).unwrap_or_default();
        let class = Class::of(purpose, is_background);
        self.in_flight[class.budget().0 as usize] -= 1;
        self.statuses -= usize::from(class == Class::Status);
        self.work -= usize::from(matches!(class, Class::Work | Class::Gate));
        let name = (purpose.key.namespace.clone(), class);
        if let Some(lane) = self.lanes.get_mut(&name) {
            lane.in_flight -= 1;
            if lane.in_flight == 0 && lane.queued.is_empty() {
                self.lanes.remove(&name);
            }
        }
        let longest = if is_background {
            LONGEST_BACKOFF_BACKGROUND
        } else {
            LONGEST_BACKOFF
        };
        let (backoff, failures) = match outcome {
            Outcome::Final => return,
            Outcome::AwaitsWatch => (WATCH_LAG, 0),
            Outcome::Failed => (
                Growth::Exponential
                    .after(failures, FIRST_BACKOFF)
                    .min(longest),
                failures.saturating_add(1),
            ),
        };
        let in_doubt = outcome == Outcome::Failed && (was_in_doubt || reply.is_outcome_unknown());
        let refusal = reply.objection().map(|error| error.to_string());
        let request = Tracked {
            retry_at: Some(now + backoff),
            failures,
            is_background,
            in_doubt,
            was_in_doubt: in_doubt,
            refusal,
        };
        self.tracked.insert(purpose.clone(), request);
        self.expiry.add(purpose, now + backoff + WATCH_LAG);
    }

    pub fn reset_backoff(&mut self, purpose: &Purpose) {
        if self
            .tracked
            .get(purpose)
            .is_some_and(|request| request.retry_at.is_some())
        {
            self.tracked.remove(purpose);
            self.expiry.remove(purpose);
        }
    }
}

#[cfg(test)]
mod tests;
