//! Orders and limits requests. Steps ask for the same thing again and again; here it is sent once.

use std::collections::{BTreeMap, VecDeque};

use muster_api::{Growth, Span, Time};
use muster_workload::lifecycle::Clock;
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::agenda::Agenda;
use super::protocol::{Act, Purpose, Reply, Request};

/// Statuses have a budget of this size too.
const IN_FLIGHT: usize = 64;
/// So that a slow webhook in one namespace leaves room for the others.
const IN_FLIGHT_PER_NAMESPACE: usize = 16;
/// Gates have a budget apart. Each pod needs two writes, and a Job's pods are created hundreds at a time.
const GATES_IN_FLIGHT: usize = 128;
const GATES_PER_NAMESPACE: usize = 64;
/// A namespace may have this many of each class in flight even when slow namespaces have used up the budget.
const ALWAYS_PER_NAMESPACE: usize = 2;
/// How far that can stretch a budget.
const STRETCH: usize = 4;
const ASIDE_PER_NAMESPACE: usize = 4;
/// While it is behind, requests that are aside trickle at this pace.
const ASIDE_GAP: Span = Span::seconds(1);
const FIRST_PAUSE: Span = Span::millis(100);
const LONGEST_PAUSE: Span = Span::seconds(30);
const LONGEST_PAUSE_ASIDE: Span = Span::seconds(300);
/// How long the watch gets to show what a request has done, before it is sent again.
const WATCH_LAG: Span = Span::seconds(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// The reply itself has told the engine what it needs.
    Known,
    AwaitsWatch,
    Failed,
}

/// The lane that a request takes in its namespace. Results and admissions go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Status,
    Work,
    Gate,
    Aside,
}

impl Class {
    fn of(purpose: &Purpose, aside: bool) -> Self {
        match purpose.act {
            Act::Status | Act::QueueStatus(_) | Act::SubtreeStatus => Self::Status,
            _ if aside => Self::Aside,
            Act::Nominate(_) | Act::Ungate(_) => Self::Gate,
            _ => Self::Work,
        }
    }

    /// The class whose budget it draws on, and the size of that.
    fn budget(self) -> (Self, usize) {
        match self {
            Self::Status => (self, IN_FLIGHT),
            Self::Work | Self::Aside => (Self::Work, IN_FLIGHT),
            Self::Gate => (self, GATES_IN_FLIGHT),
        }
    }
}

#[derive(Debug, Default)]
struct Slot {
    /// `None` while the request is queued or in flight.
    rests_until: Option<Time>,
    failures: u32,
    aside: bool,
    /// It was sent, and no reply has said whether it was carried out.
    in_doubt: bool,
    /// The same, of an earlier try.
    was_in_doubt: bool,
    /// The words in which the API server last refused it.
    refusal: Option<String>,
}

#[derive(Debug, Default)]
struct Lane {
    queued: VecDeque<(Purpose, Request)>,
    in_flight: usize,
}

#[derive(Debug, Default)]
pub struct Writer {
    slots: BTreeMap<Purpose, Slot>,
    expiry: Agenda<Purpose>,
    lanes: BTreeMap<(SmolStr, Class), Lane>,
    /// By budget.
    in_flight: [usize; 3],
    /// Statuses that have no reply yet.
    statuses: usize,
    /// Requests that are not aside and have no reply yet, apart from statuses.
    work: usize,
    /// When it was last asked for anything but a status.
    pub last_work: Time,
    last_aside: Time,
}

impl Writer {
    /// Whether a request may be made now. If it must rest first, the clock notes until when.
    pub fn is_free(&self, purpose: &Purpose, clock: &Clock) -> bool {
        self.slots.get(purpose).is_none_or(|slot| slot.rests_until.is_some_and(|until| clock.passed(until)))
    }

    /// Whether the watch has had time to show all that such a request can have done, even one whose reply was lost.
    pub fn is_over(&self, purpose: &Purpose, clock: &Clock) -> bool {
        let is_past = |until: Time| clock.passed(until + WATCH_LAG);
        self.slots.get(purpose).is_none_or(|slot| slot.rests_until.is_some_and(is_past))
    }

    fn slots_of<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = (&'a Act, &'a Slot)> {
        let from = self.slots.range(Purpose { key: key.clone(), act: Act::Create(0, SmolStr::default()) }..);
        from.take_while(move |(purpose, _)| purpose.key == *key).map(|(purpose, slot)| (&purpose.act, slot))
    }

    fn creates_of<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = (&'a Act, &'a Slot)> {
        self.slots_of(key).take_while(|(act, _)| matches!(act, Act::Create(..)))
    }

    pub fn is_creating(&self, key: &Key) -> bool {
        self.creates_of(key).any(|(_, slot)| slot.rests_until.is_none())
    }

    /// Whether a create of this wrapper may have been carried out, and the watch may have yet to show it.
    pub fn may_have_created(&self, key: &Key, clock: &Clock) -> bool {
        let is_over = |act: &Act| self.is_over(&Purpose { key: key.clone(), act: act.clone() }, clock);
        self.creates_of(key).any(|(act, slot)| slot.in_doubt && !is_over(act))
    }

    /// Whether a request that starts a pod may have been carried out unanswered.
    pub fn may_have_started_pods(&self) -> bool {
        self.slots
            .iter()
            .any(|(purpose, slot)| slot.in_doubt && matches!(purpose.act, Act::Ungate(_) | Act::Create(..)))
    }

    /// A wrapper's requests that were refused more than once in a row, with the API server's words. One that is not
    /// tried again after its rest is no longer needed, and the clock is set for that moment.
    pub fn refusals<'a>(&'a self, key: &'a Key, clock: &'a Clock) -> impl Iterator<Item = (&'a Act, &'a str)> {
        self.slots_of(key)
            .filter(|(_, slot)| slot.failures > 1 && slot.refusal.is_some())
            .filter(|(_, slot)| slot.rests_until.is_none_or(|until| !clock.passed(until + WATCH_LAG)))
            .filter_map(|(act, slot)| Some((act, slot.refusal.as_deref()?)))
    }

    /// Whether a wrapper has recent requests apart from its status, and all of them were carried out.
    pub fn has_only_succeeded(&self, key: &Key) -> bool {
        let mut slots = self.slots_of(key).filter(|(act, _)| **act != Act::Status).peekable();
        slots.peek().is_some() && slots.all(|(_, slot)| slot.rests_until.is_some() && slot.failures == 0)
    }

    /// Whether the API server is what gangs are waiting for, so that whatever else is sent slows them down.
    pub fn is_behind(&self) -> bool {
        self.work >= IN_FLIGHT_PER_NAMESPACE
    }

    /// Drops the creates of an ended attempt that have not been sent.
    pub fn cancel_creates(&mut self, key: &Key) {
        if !self.is_creating(key) {
            return;
        }
        for class in [Class::Work, Class::Aside] {
            let Some(lane) = self.lanes.get_mut(&(key.namespace.clone(), class)) else { continue };
            lane.queued.retain(|(purpose, _)| {
                let cancelled = purpose.key == *key && matches!(purpose.act, Act::Create(..));
                if cancelled {
                    // An earlier try may have been carried out.
                    match self.slots.get_mut(purpose).filter(|slot| slot.in_doubt) {
                        Some(slot) => {
                            slot.rests_until = Some(self.last_work);
                            self.expiry.add(purpose, self.last_work + WATCH_LAG);
                        }
                        None => drop(self.slots.remove(purpose)),
                    }
                    self.work -= usize::from(class == Class::Work);
                }
                !cancelled
            });
        }
    }

    /// Whether there is room for a write that only informs.
    pub fn has_slack(&self) -> bool {
        self.statuses < IN_FLIGHT / 2
    }

    pub fn submit(&mut self, purpose: Purpose, request: Request, now: Time) {
        let slot = self.slots.entry(purpose.clone()).or_default();
        (slot.rests_until, slot.aside) = (None, request.aside);
        self.expiry.remove(&purpose);
        let class = Class::of(&purpose, request.aside);
        match class {
            Class::Status => self.statuses += 1,
            Class::Work | Class::Gate => (self.work, self.last_work) = (self.work + 1, now),
            Class::Aside => {}
        }
        let queued = &mut self.lanes.entry((purpose.key.namespace.clone(), class)).or_default().queued;
        // A pod that is half way is let through before the next is begun, so that the scheduler gets work early.
        let lifts = |purpose: &Purpose| matches!(purpose.act, Act::Ungate(_));
        let place = if lifts(&purpose) { queued.partition_point(|(ahead, _)| lifts(ahead)) } else { queued.len() };
        queued.insert(place, (purpose, request));
    }

    /// The requests that may go out now.
    pub fn release(&mut self, now: Time) -> Vec<(Purpose, Request)> {
        while let Some(purpose) = self.expiry.pop_due(now) {
            self.slots.remove(&purpose);
        }
        let mut released = Vec::new();
        let aside_limit =
            if self.is_behind() { usize::from(now >= self.last_aside + ASIDE_GAP) } else { ASIDE_PER_NAMESPACE };
        loop {
            let limit = |class: Class| {
                let (budget, size) = class.budget();
                let in_flight = self.in_flight[budget as usize];
                match class {
                    Class::Aside if in_flight < size => aside_limit,
                    Class::Aside => 0,
                    _ if in_flight >= size * STRETCH => 0,
                    _ if in_flight >= size => ALWAYS_PER_NAMESPACE,
                    Class::Status => IN_FLIGHT,
                    Class::Work => IN_FLIGHT_PER_NAMESPACE,
                    Class::Gate => GATES_PER_NAMESPACE,
                }
            };
            let open = self
                .lanes
                .iter_mut()
                .filter(|((_, class), lane)| !lane.queued.is_empty() && lane.in_flight < limit(*class));
            let Some((&(_, class), lane)) = open.min_by_key(|((_, class), lane)| (*class, lane.in_flight)) else {
                return released;
            };
            lane.in_flight += 1;
            if let Some((purpose, request)) = lane.queued.pop_front() {
                self.slots.entry(purpose.clone()).and_modify(|slot| slot.in_doubt = true);
                released.push((purpose, request));
            }
            self.last_aside = if class == Class::Aside { now } else { self.last_aside };
            self.in_flight[class.budget().0 as usize] += 1;
        }
    }

    pub fn finish(&mut self, purpose: &Purpose, outcome: Outcome, reply: &Reply, now: Time) {
        let Slot { failures, aside, was_in_doubt, .. } = self.slots.remove(purpose).unwrap_or_default();
        let class = Class::of(purpose, aside);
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
        let longest = if aside { LONGEST_PAUSE_ASIDE } else { LONGEST_PAUSE };
        let (pause, failures) = match outcome {
            Outcome::Known => return,
            Outcome::AwaitsWatch => (WATCH_LAG, 0),
            Outcome::Failed => {
                (Growth::Exponential.after(failures, FIRST_PAUSE).min(longest), failures.saturating_add(1))
            }
        };
        let in_doubt = outcome == Outcome::Failed && (was_in_doubt || reply.leaves_doubt());
        let refusal = match reply {
            Reply::Refused { code, message } if !matches!(code, 404 | 409 | 429) && !reply.leaves_doubt() => {
                Some(message.clone())
            }
            _ => None,
        };
        let slot = Slot { rests_until: Some(now + pause), failures, aside, in_doubt, was_in_doubt: in_doubt, refusal };
        self.slots.insert(purpose.clone(), slot);
        self.expiry.add(purpose, now + pause + WATCH_LAG);
    }

    /// Ends a rest, because what made the request fail has changed.
    pub fn pardon(&mut self, purpose: &Purpose) {
        if self.slots.get(purpose).is_some_and(|slot| slot.rests_until.is_some()) {
            self.slots.remove(purpose);
            self.expiry.remove(purpose);
        }
    }
}

#[cfg(test)]
mod tests;
