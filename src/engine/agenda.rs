//! Things to do at a time, each at most once.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::Time;

#[derive(Debug)]
pub struct Agenda<T> {
    by_time: BTreeSet<(Time, T)>,
    times: BTreeMap<T, Time>,
}

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self { by_time: BTreeSet::new(), times: BTreeMap::new() }
    }
}

impl<T: Ord + Clone> Agenda<T> {
    /// If it is already due sooner, that stands.
    pub fn add(&mut self, thing: &T, at: Time) {
        if self.times.get(thing).is_none_or(|known| at < *known) {
            self.remove(thing);
            self.times.insert(thing.clone(), at);
            self.by_time.insert((at, thing.clone()));
        }
    }

    pub fn remove(&mut self, thing: &T) {
        if let Some((thing, at)) = self.times.remove_entry(thing) {
            self.by_time.remove(&(at, thing));
        }
    }

    pub fn contains(&self, thing: &T) -> bool {
        self.times.contains_key(thing)
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<T> {
        self.next().filter(|at| *at <= now)?;
        let (_, thing) = self.by_time.pop_first()?;
        self.times.remove(&thing);
        Some(thing)
    }
}
