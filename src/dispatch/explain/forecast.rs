//! A waiting wrapper's place in its queue, and when it will start.
//!
//! The start comes from running a copy of the scheduler forward, with each wrapper ending as predicted or at its run
//! timeout. A wrapper with neither never ends there. `margin.rs` turns that start into the estimate that users see.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use muster_api::Time;
use muster_workload::view::Key;
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use super::margin::Margin;
use crate::model::{BookingRequest, Decision, End, PendingGang, Rank};
use crate::scheduler::Scheduler;

/// How many wrappers' ends are simulated.
const HORIZON: usize = 128;
/// How many tries of gangs a forecast may cost. With many queues, only the first gangs get a time.
const MAX_TRIES: usize = 20_000;
const EXACT_PLACES: u32 = 10;

#[derive(Clone, Debug, Default)]
pub struct Forecast {
    places: FxHashMap<Key, u32>,
    /// The start in the forecast, and the estimate that was made of it. A restored estimate has no such start.
    starts: BTreeMap<Key, (Option<Time>, Time)>,
    margin: Margin,
    /// The queues that a wrapper has joined or left since the places were worked out.
    changed_queues: BTreeSet<SmolStr>,
    simulation: Option<Box<Simulation>>,
}

/// A forecast that is under way.
#[derive(Clone, Debug)]
struct Simulation {
    future: Scheduler,
    ends_left: usize,
    last_try: usize,
    starts: BTreeMap<Key, Time>,
}

impl Simulation {
    fn new(scheduler: &Scheduler, now: Time) -> Option<Box<Self>> {
        next_end(scheduler).filter(|_| scheduler.pending().count() > 0)?;
        let mut future = scheduler.clone();
        future.ledger_mut().forget_quota_pod_usage();
        let ending = scheduler
            .ledger()
            .bookings()
            .stopping()
            .filter(|booking| booking.end() == End::Now);
        ending.for_each(|booking| end(&mut future, &booking.key));
        // Gangs that only wait for pods to stop start at no time that is known.
        future.cycle(now);
        Some(Box::new(Self {
            future,
            ends_left: HORIZON,
            last_try: scheduler.tries() + MAX_TRIES,
            starts: BTreeMap::new(),
        }))
    }

    /// Simulates one end. Returns false once the simulation is over.
    fn advance(&mut self, now: Time) -> bool {
        let goes_on = self.ends_left > 0
            && self.future.pending().count() > 0
            && self.future.tries() < self.last_try;
        let Some((time, key)) = next_end(&self.future).filter(|_| goes_on) else {
            return false;
        };
        self.ends_left -= 1;
        end(&mut self.future, &key);
        let decisions = self.future.cycle(time.max(now));
        self.starts.extend(
            decisions
                .iter()
                .filter_map(Decision::admitted)
                .map(|key| (key.clone(), time.whole_seconds())),
        );
        true
    }
}

fn next_end(scheduler: &Scheduler) -> Option<(Time, Key)> {
    let mut bookings = scheduler.ledger().bookings().by_end(None);
    bookings.find_map(|booking| {
        if let End::By(time) = booking.end() {
            Some((time, booking.key.clone()))
        } else {
            None
        }
    })
}

fn end(scheduler: &mut Scheduler, key: &Key) {
    let pods = Vec::from_iter(
        scheduler
            .ledger()
            .bookings()
            .get(key)
            .into_iter()
            .flat_map(|booking| booking.request.pods())
            .cloned(),
    );
    pods.iter()
        .for_each(|pod| scheduler.ledger_mut().set_pod(Some(pod), None));
    scheduler.set_booking(key, BookingRequest::default());
}

/// Further back, a place is rounded up to one digit, so that one admission does not change every wrapper's status.
fn rounded(place: u32) -> u32 {
    if place <= EXACT_PLACES {
        place
    } else {
        place.next_multiple_of(10u32.pow(place.ilog10()))
    }
}

/// The rank that users see. It does not put a returning gang first, which would move all others for a moment.
pub(super) fn shown_rank<'a>(
    scheduler: &Scheduler,
    key: &'a Key,
    pending: &'a PendingGang,
    now: Time,
) -> Rank<'a> {
    let cap = scheduler
        .ledger()
        .queues()
        .effective_spec(&pending.queues.queue)
        .max_priority;
    Rank {
        priority: pending.sort_key.priority_at(now, cap),
        sort_key: &pending.sort_key,
        key,
    }
}

impl Forecast {
    pub fn place(&self, key: &Key) -> Option<u32> {
        self.places.get(key).copied()
    }

    pub fn start(&self, key: &Key) -> Option<Time> {
        self.starts.get(key).map(|(_, estimate)| *estimate)
    }

    pub fn margin(&self) -> f64 {
        self.margin.factor()
    }

    pub fn restore_margin(&mut self, stored: Option<f64>) {
        stored
            .into_iter()
            .for_each(|factor| self.margin.restore(factor));
    }

    /// Must come before `leave`.
    pub fn record_start(&mut self, key: &Key, now: Time) {
        self.margin.record_start(key, now);
    }

    pub fn is_under_way(&self) -> bool {
        self.simulation.is_some()
    }

    /// A wrapper that joins a queue is taken to be last, until the places are worked out again.
    pub fn join(&mut self, key: &Key, queue: &SmolStr, length: u32) {
        self.places.entry(key.clone()).or_insert(rounded(length));
        self.changed_queues.insert(queue.clone());
    }

    /// Replaces what `join` assumed with what an earlier controller had worked out.
    pub fn restore(&mut self, key: &Key, place: u32, start: Option<Time>) {
        if let Some(assumed) = self.places.get_mut(key) {
            *assumed = place;
            self.starts
                .extend(start.map(|start| (key.clone(), (None, start))));
        }
    }

    pub fn leave(&mut self, key: &Key, queue: &SmolStr) {
        _ = (self.places.remove(key), self.starts.remove(key));
        self.margin.forget(key);
        self.changed_queues.insert(queue.clone());
    }

    /// Begins a forecast, or goes on with it for about so many tries. Returns the wrappers whose place or start changed.
    pub fn update(&mut self, scheduler: &Scheduler, now: Time, most_tries: usize) -> Vec<Key> {
        let mut changed = if self.is_under_way() {
            Vec::new()
        } else {
            self.update_places(scheduler, now)
        };
        let mut new = BTreeMap::new();
        if let Some(mut simulation) = self
            .simulation
            .take()
            .or_else(|| Simulation::new(scheduler, now))
        {
            let before = simulation.future.tries();
            while simulation.advance(now) {
                if simulation.future.tries() - before >= most_tries {
                    self.simulation = Some(simulation);
                    return changed;
                }
            }
            new.extend(
                simulation
                    .starts
                    .into_iter()
                    .filter(|(key, _)| scheduler.pending().get(key).is_some()),
            );
        }
        // An estimate stays while the forecast does, or each refresh would rewrite every status. A restored one,
        // whose forecast is not known, stays unless it is too early.
        let estimate = |(key, start): (Key, Time)| {
            let holds = |(old, estimate): &(Option<Time>, Time)| {
                old.map_or(start <= *estimate, |old| old == start)
            };
            let same = self.starts.get(&key).copied().filter(holds);
            let both = (
                Some(start),
                same.map_or_else(|| self.margin.estimate(&key, start, now), |(_, same)| same),
            );
            (key, both)
        };
        let new = new.into_iter().map(estimate).collect();
        let old = std::mem::replace(&mut self.starts, new);
        changed.extend(
            old.keys()
                .chain(self.starts.keys())
                .filter(|key| old.get(key).map(|(_, estimate)| *estimate) != self.start(key))
                .cloned(),
        );
        changed
    }

    fn update_places(&mut self, scheduler: &Scheduler, now: Time) -> Vec<Key> {
        let (queues, mut changed) = (std::mem::take(&mut self.changed_queues), Vec::new());
        let waiting = scheduler
            .pending()
            .iter()
            .filter(|(_, pending)| queues.contains(&pending.queues.queue));
        let mut waiting = Vec::from_iter(waiting.map(|(key, pending)| {
            (
                &pending.queues.queue,
                scheduler.is_held(key),
                Reverse(shown_rank(scheduler, key, pending, now)),
            )
        }));
        waiting.sort_unstable();
        for queue in waiting.chunk_by(|a, b| a.0 == b.0) {
            for (place, (.., Reverse(Rank { key, .. }))) in (1..).map(rounded).zip(queue) {
                if self.places.insert((*key).clone(), place) != Some(place) {
                    changed.push((*key).clone());
                }
            }
        }
        changed
    }
}
