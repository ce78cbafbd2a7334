//! Fair shares of the room beyond guarantees. They are judged among siblings, level by level.

use std::collections::BTreeMap;

use muster_api::{PODS, Quantity, RecentUsage, Resources, Span, Time};

use super::queues::{Queues, lineage, parent};

/// An average of usage in which the past fades by a half-life. Usage is constant between changes, so this is exact
/// at any later time and needs no ticking.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    average: Resources,
    level: Resources,
    at: Time,
}

impl History {
    fn average(&self, half_life: Span, now: Time) -> Resources {
        let kept = 0.5f64.powf((now - self.at).as_millis() as f64 / half_life.as_millis().max(1) as f64);
        [self.average.scaled(kept), self.level.scaled(1.0 - kept)].into_iter().sum()
    }

    pub fn stored(&self) -> RecentUsage {
        RecentUsage { average: self.average.to_list(), usage: self.level.to_list(), at: self.at }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Shares {
    pub histories: BTreeMap<String, History>,
    /// What all ready nodes offer.
    pub capacity: Resources,
}

impl Queues {
    pub fn capacity(&self) -> &Resources {
        &self.shares.capacity
    }

    fn most(&self, name: &str, resource: &str) -> Quantity {
        let limits = lineage(name).filter_map(|name| self.valid_spec(name)?.max.get(resource).copied());
        limits.fold(self.shares.capacity.get(resource), Quantity::min)
    }

    pub(super) fn is_overfull(&self, name: &str) -> bool {
        self.usage(name).iter().any(|(resource, used)| used > self.most(name, resource))
    }

    /// What the children of a queue share of a resource. Elastic pools may not exist yet.
    fn pool(&self, parent: &str, resource: &str) -> Quantity {
        self.most(parent, resource).max(self.usage(parent).get(resource))
    }

    fn weight(&self, name: &str) -> f64 {
        self.valid_spec(name).and_then(|spec| spec.weight).unwrap_or(1.0)
    }

    fn half_life(&self, name: &str) -> Option<Span> {
        self.terms(parent(name)?).half_life
    }

    /// The largest fraction of any one resource that a queue has beyond its guarantee.
    pub fn dominant_share(&self, name: &str, usage: &Resources) -> f64 {
        let Some(parent) = parent(name) else { return 0.0 };
        let guarantee = self.guarantee(name);
        let fraction = |(resource, used): (&str, Quantity)| {
            used.minus(guarantee.get(resource)).milli() as f64 / self.pool(parent, resource).milli().max(1) as f64
        };
        // Pods count only for work that asks for nothing else.
        let others = usage.iter().filter(|(resource, _)| *resource != PODS).map(fraction).reduce(f64::max);
        others.unwrap_or_else(|| fraction((PODS, usage.get(PODS))))
    }

    /// What siblings are ordered by: the lowest goes first.
    pub fn weighted_share(&self, name: &str, now: Time) -> f64 {
        let mut share = self.dominant_share(name, self.usage(name));
        // The present keeps half of the say, or one queue would take all the room that comes free at one moment.
        if let Some(half_life) = self.half_life(name) {
            let recent = self.shares.histories.get(name).map(|history| history.average(half_life, now));
            share = (share + self.dominant_share(name, &recent.unwrap_or_default())) / 2.0;
        }
        if self.weight(name) > 0.0 { share / self.weight(name) } else { f64::MAX }
    }

    /// What a queue would have if it and every sibling that has work wanted all there is.
    pub fn fair_share(&self, name: &str) -> Resources {
        let mut share = self.shares.capacity.clone();
        if let Some(parent) = parent(name) {
            let siblings = || self.active_children(parent);
            let spare =
                self.fair_share(parent).beyond(&siblings().map(|sibling| self.guarantee(sibling).clone()).sum());
            let weights: f64 = siblings().map(|sibling| self.weight(sibling)).sum();
            share = spare.scaled(if weights > 0.0 { self.weight(name) / weights } else { 0.0 });
            share.add(self.guarantee(name));
        }
        for (resource, max) in self.valid_spec(name).iter().flat_map(|spec| &spec.max) {
            share.set(resource, share.get(resource).min(*max));
        }
        share
    }

    /// Takes up the history that an earlier controller left in a Queue's status.
    pub fn recall(&mut self, name: &str, stored: &RecentUsage) {
        let history = History { average: (&stored.average).into(), level: (&stored.usage).into(), at: stored.at };
        self.shares.histories.insert(name.to_owned(), history);
        self.standings.all_outdated = true;
    }

    /// Notes the usage of queues whose account or spec has changed.
    pub(super) fn note_usage(&mut self, now: Time) {
        for name in std::mem::take(&mut self.posted) {
            let (history, level) = (self.shares.histories.remove(&name), self.usage(&name).clone());
            let Some(half_life) = self.half_life(&name) else { continue };
            let history = match history {
                Some(history) if history.level == level => history,
                None if level.is_empty() => continue,
                history => History { average: history.unwrap_or_default().average(half_life, now), level, at: now },
            };
            self.standings.outdate(&name);
            self.shares.histories.insert(name, history);
        }
    }
}
