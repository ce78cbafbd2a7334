//! A waiting wrapper's place in line, and when it will start.
//!
//! The start comes from playing a copy of the dispatcher forward, with each wrapper ending at its run timeout. One that
//! has none never ends there, so a time is given only where declared run times alone make the room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_api::Time;
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::booking::{Claim, End};
use super::cycle::Decision;
use super::ledger::Dispatcher;

/// How many ends are played.
const HORIZON: usize = 128;
/// How many tries of gangs a forecast may cost. In a long and varied line, only the first get a time.
const TRIES: usize = 20_000;
const EXACT_PLACES: u32 = 10;

#[derive(Clone, Debug, Default)]
pub struct Forecast {
    places: HashMap<Key, u32>,
    starts: BTreeMap<Key, Time>,
    /// Queues whose line has changed.
    shifted: BTreeSet<SmolStr>,
    pub outdated: bool,
    play: Option<Box<Play>>,
}

/// A forecast that is under way.
#[derive(Clone, Debug)]
struct Play {
    future: Dispatcher,
    ends_left: usize,
    starts: BTreeMap<Key, Time>,
}

impl Play {
    /// Plays one end, unless it is over.
    fn go_on(&mut self, now: Time) -> bool {
        let future = &mut self.future;
        let goes_on = self.ends_left > 0 && future.line.len() > 0 && future.tries < TRIES;
        let Some((time, key)) = future.next_end().filter(|_| goes_on) else { return false };
        self.ends_left -= 1;
        future.vacate(&key);
        for decision in future.cycle(time.max(now)) {
            if let Decision::Admit(key) = decision {
                self.starts.insert(key, time.whole_seconds());
            }
        }
        true
    }
}

/// Further back, a place is rounded up to one digit, so that one admission does not change every wrapper's status.
fn rounded(place: u32) -> u32 {
    if place <= EXACT_PLACES { place } else { place.next_multiple_of(10u32.pow(place.ilog10())) }
}

impl Forecast {
    pub fn is_under_way(&self) -> bool {
        self.play.is_some()
    }

    /// A newcomer is taken to be last until the places are worked out again.
    pub fn note(&mut self, key: &Key, queue: &SmolStr, length: Option<u32>) {
        match length {
            Some(length) => _ = self.places.entry(key.clone()).or_insert(rounded(length)),
            None => _ = (self.places.remove(key), self.starts.remove(key)),
        }
        self.shifted.insert(queue.clone());
        self.outdated = true;
    }
}

impl Dispatcher {
    pub fn place_in_line(&self, key: &Key) -> Option<u32> {
        self.forecast.places.get(key).copied()
    }

    pub fn estimated_start(&self, key: &Key) -> Option<Time> {
        self.forecast.starts.get(key).copied()
    }

    /// Returns the wrappers whose place or start has changed.
    pub(super) fn update_forecast(&mut self, now: Time, most_tries: usize) -> Vec<Key> {
        let begins = self.forecast.play.is_none();
        if begins && !std::mem::take(&mut self.forecast.outdated) {
            return Vec::new();
        }
        let (mut changed, mut new) = (if begins { self.update_places(now) } else { Vec::new() }, BTreeMap::new());
        if let Some(mut play) = self.forecast.play.take().or_else(|| self.begin_play(now)) {
            let before = play.future.tries;
            while play.go_on(now) {
                if play.future.tries - before >= most_tries {
                    self.forecast.play = Some(play);
                    return changed;
                }
            }
            new.extend(play.starts.into_iter().filter(|(key, _)| self.line.ticket(key).is_some()));
        }
        let old = std::mem::take(&mut self.forecast.starts);
        changed.extend(old.keys().chain(new.keys()).filter(|key| old.get(key) != new.get(key)).cloned());
        self.forecast.starts = new;
        changed
    }

    fn update_places(&mut self, now: Time) -> Vec<Key> {
        let (shifted, mut changed) = (std::mem::take(&mut self.forecast.shifted), Vec::new());
        let waiting = self.line.tickets().filter(|(_, ticket)| shifted.contains(&ticket.seat.queue));
        let mut waiting: Vec<_> =
            waiting.map(|(key, t)| (&t.seat.queue, Reverse(self.rank(key, &t.seat, &t.standing, now)), key)).collect();
        waiting.sort_unstable();
        for line in waiting.chunk_by(|a, b| a.0 == b.0) {
            for (place, (.., key)) in (1..).map(rounded).zip(line) {
                if self.forecast.places.insert((*key).clone(), place) != Some(place) {
                    changed.push((*key).clone());
                }
            }
        }
        changed
    }

    fn next_end(&self) -> Option<(Time, Key)> {
        self.ends
            .of(None)
            .find_map(|(end, _, key)| if let End::By(time) = end { Some((*time, key.clone())) } else { None })
    }

    fn vacate(&mut self, key: &Key) {
        let pods = Vec::from_iter(self.bookings.get(key).into_iter().flat_map(|booking| booking.claim.pods()).cloned());
        pods.iter().for_each(|pod| self.set_pod(Some(pod), None));
        self.set_claim(key, Claim::default());
    }

    fn begin_play(&mut self, now: Time) -> Option<Box<Play>> {
        self.next_end().filter(|_| self.line.len() > 0)?;
        let forecast = std::mem::take(&mut self.forecast);
        let mut future = self.clone();
        (self.forecast, future.tries) = (forecast, 0);
        future.quotas.forget_pod_usage();
        let leaving = self.bookings.iter().filter(|(_, booking)| booking.end() == End::Now);
        leaving.for_each(|(key, _)| future.vacate(key));
        // Those that only wait for pods to stop start at no time that is known.
        future.cycle(now);
        Some(Box::new(Play { future, ends_left: HORIZON, starts: BTreeMap::new() }))
    }
}
