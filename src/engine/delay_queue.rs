//! A set of entries that each become due at a time.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::Time;

#[derive(Debug)]
pub struct DelayQueue<T> {
    by_time: BTreeSet<(Time, T)>,
    times: BTreeMap<T, Time>,
}

impl<T> Default for DelayQueue<T> {
    fn default() -> Self {
        Self {
            by_time: BTreeSet::new(),
            times: BTreeMap::new(),
        }
    }
}

impl<T: Ord + Clone> DelayQueue<T> {
    /// An entry that is already due sooner keeps its earlier time.
    pub fn add(&mut self, entry: &T, at: Time) {
        if self.times.get(entry).is_none_or(|known| at < *known) {
            self.remove(entry);
            self.times.insert(entry.clone(), at);
            self.by_time.insert((at, entry.clone()));
        }
    }

    pub fn remove(&mut self, entry: &T) {
        if let Some((entry, at)) = self.times.remove_entry(entry) {
            self.by_time.remove(&(at, entry));
        }
    }

    pub fn contains(&self, entry: &T) -> bool {
        self.times.contains_key(entry)
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<T> {
        self.next().filter(|at| *at <= now)?;
        let (_, entry) = self.by_time.pop_first()?;
        self.times.remove(&entry);
        Some(entry)
    }
}
