//! Finds the queues that have used up their budgets.
//!
//! Summing a queue's history is too slow for each cycle. So it is summed only when the budget could have run out at the
//! queue's highest usage, and at each midnight, when a day leaves the period.

use std::collections::BTreeMap;

use muster_api::usage::{DAY, first_of_days};
use muster_api::{Budget, Resources, Span, Time};
use smol_str::SmolStr;

use super::meter::Meter;
use crate::quota::Queues;

#[derive(Clone, Debug)]
struct Watched {
    budget: Budget,
    is_used_up: bool,
    /// The next check is due at this time, or when the queue holds more than `usage`. `None` if it has used nothing.
    due: Option<Time>,
    usage: Resources,
}

#[derive(Clone, Debug, Default)]
pub struct Budgets {
    by_queue: BTreeMap<SmolStr, Watched>,
    /// The stored history has yet to be read, so the meter knows too little.
    is_paused: bool,
}

impl Watched {
    fn check(&mut self, queue: &str, usage: &Resources, meter: &Meter, now: Time) {
        let used = meter.used_by(queue, first_of_days(self.budget.days(), now), now);
        let hours = self.budget.hours.iter();
        let left = hours.map(|(resource, most)| (resource, most.units() - used.get(resource)));
        self.is_used_up = left.clone().any(|(_, left)| left <= 0.0);
        self.usage = usage.clone();
        let running_out = left
            .filter(|_| !self.is_used_up)
            .filter_map(|(resource, left)| {
                let rate = Some(usage.get(resource).units()).filter(|rate| *rate > 0.0)?;
                Some(now + Span::seconds((left / rate * 3600.0).ceil() as i64))
            });
        let is_idle = used.0.is_empty() && usage.is_empty();
        let midnight = (!is_idle).then(|| now.whole_days() + DAY);
        self.due = running_out.chain(midnight).min();
    }
}

impl Budgets {
    pub fn pause(&mut self) {
        self.is_paused = true;
    }

    /// Takes up what a Queue's status says, for as long as nothing better is known.
    pub fn restore(&mut self, queue: &str, is_used_up: bool) {
        if let Some(watched) = self.by_queue.get_mut(queue).filter(|_| self.is_paused) {
            watched.is_used_up = is_used_up;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&SmolStr, &Budget)> {
        self.by_queue
            .iter()
            .map(|(name, watched)| (name, &watched.budget))
    }

    /// Returns whether the queue is known to be over budget.
    pub fn set(&mut self, queue: &str, budget: Option<&Budget>) -> bool {
        let old = self.by_queue.remove(queue);
        let Some(budget) = budget else { return false };
        let is_used_up = old.as_ref().is_some_and(|old| old.is_used_up);
        let watched = old
            .filter(|old| old.budget == *budget)
            .unwrap_or_else(|| Watched {
                budget: budget.clone(),
                is_used_up,
                due: Some(Time::default()),
                usage: Resources::NONE,
            });
        self.by_queue.insert(queue.into(), watched);
        is_used_up
    }

    /// Has all budgets checked again, after the history has changed.
    pub fn resume(&mut self) {
        self.is_paused = false;
        for watched in self.by_queue.values_mut() {
            watched.due = Some(Time::default());
        }
    }

    /// Returns the queues that have gone over their budgets, or are within them again.
    pub fn update(&mut self, queues: &Queues, meter: &Meter, now: Time) -> Vec<SmolStr> {
        let mut changed = Vec::new();
        for (name, watched) in self.by_queue.iter_mut().filter(|_| !self.is_paused) {
            let (usage, before) = (queues.usage(name), watched.is_used_up);
            if watched.due.is_some_and(|due| due <= now) || !watched.usage.covers(usage) {
                watched.check(name, usage, meter, now);
                changed.extend((watched.is_used_up != before).then(|| name.clone()));
            }
        }
        changed
    }

    pub fn next_check(&self) -> Option<Time> {
        self.by_queue
            .values()
            .filter(|_| !self.is_paused)
            .filter_map(|watched| watched.due)
            .min()
    }
}
