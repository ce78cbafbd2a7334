//! Lengthens forecast waits by a factor, so that nine in ten gangs start by their first estimate.
//!
//! How far a forecast is off depends on the cluster's work, so the factor is learned. It rises with each late start and
//! falls with each timely one, in steps that cancel when the wanted share is late.

use std::collections::BTreeSet;

use muster_api::{Span, Time};
use muster_workload::view::Key;
use rustc_hash::FxHashMap;

/// Less than one in ten, because late starts come in bunches.
const LATE_SHARE: f64 = 0.08;
/// A late start multiplies the factor by about e to the power of the step. A new margin has far to go, so its step
/// begins large, and shrinks with each start.
const FIRST_STEP: f64 = 0.6;
const LAST_STEP: f64 = 0.1;
const SHRINKING: f64 = 0.997;
const LARGEST: f64 = 100.0;
/// The time that pods take to stop makes no start late.
const TOLERANCE: Span = Span::seconds(30);

#[derive(Clone, Debug)]
pub struct Margin {
    factor: f64,
    step: f64,
    first_estimates: FxHashMap<Key, Time>,
    /// Those of `first_estimates` that are not known to be late.
    open: BTreeSet<(Time, Key)>,
}

impl Default for Margin {
    fn default() -> Self {
        Self {
            factor: 1.0,
            step: FIRST_STEP,
            first_estimates: FxHashMap::default(),
            open: BTreeSet::new(),
        }
    }
}

impl Margin {
    pub fn factor(&self) -> f64 {
        self.factor
    }

    pub fn restore(&mut self, factor: f64) {
        self.factor = factor.clamp(1.0, LARGEST);
    }

    fn learn(&mut self, is_late: bool) {
        let change = self.step * (f64::from(is_late) - LATE_SHARE);
        self.factor = (self.factor * change.exp()).clamp(1.0, LARGEST);
        self.step = (self.step * SHRINKING).max(LAST_STEP);
    }

    /// A gang counts as late once its estimate has passed. It may start only days later.
    fn count_late(&mut self, now: Time) {
        while self
            .open
            .first()
            .is_some_and(|(by, _)| now > *by + TOLERANCE)
        {
            self.open.pop_first();
            self.learn(true);
        }
    }

    pub fn estimate(&mut self, key: &Key, forecast: Time, now: Time) -> Time {
        self.count_late(now);
        let estimate = (forecast + (forecast - now).scaled(self.factor - 1.0)).whole_seconds();
        if !self.first_estimates.contains_key(key) {
            self.first_estimates.insert(key.clone(), estimate);
            self.open.insert((estimate, key.clone()));
        }
        estimate
    }

    pub fn record_start(&mut self, key: &Key, now: Time) {
        self.count_late(now);
        if self.forget(key) {
            self.learn(false);
        }
    }

    /// Returns whether the gang had an estimate that has not passed.
    pub fn forget(&mut self, key: &Key) -> bool {
        let first = self.first_estimates.remove_entry(key);
        first.is_some_and(|(key, by)| self.open.remove(&(by, key)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Span = Span::seconds(3600);

    #[test]
    fn nine_in_ten_start_by_their_estimates_however_far_off_the_forecasts_are() {
        for (seed, worst) in [(1, 2.0), (2, 10.0), (3, 40.0)] {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut margin, mut now, key) = (Margin::default(), Time::default(), Key::default());
            let is_timely = |_: &u32| {
                let estimate = margin.estimate(&key, now + HOUR, now);
                now = now + HOUR.scaled(worst * random.f64());
                margin.record_start(&key, now);
                now <= estimate
            };
            let timely = (0..3000).filter(is_timely).count();
            assert!((2700..2850).contains(&timely), "{worst}: {timely}");
        }
    }

    #[test]
    fn a_gang_that_is_late_counts_once_and_before_it_starts() {
        let (mut margin, start, key) = (Margin::default(), Time::default(), Key::default());
        let late = margin.estimate(&key, start + HOUR, start) + HOUR;
        margin.estimate(&key, late + HOUR, late);
        let raised = margin.factor();
        assert!(raised > 1.0);
        margin.record_start(&key, late + HOUR.times(24));
        assert_eq!(margin.factor(), raised);
    }
}
