//! Lengthens forecast waits by a factor, so that nine in ten gangs start by their first estimate.
//!
//! How far a forecast is off depends on the cluster's work, so the factor is learned. It rises with each late start and
//! falls with each timely one, in steps that cancel when the wanted share is late.

use muster_api::{Span, Time};
use muster_workload::view::Key;
use rustc_hash::FxHashMap;

/// Less than one in ten, because late starts come in bunches.
const LATE_SHARE: f64 = 0.08;
/// A late start multiplies the factor by about e to this power.
const STEP: f64 = 0.1;
const LARGEST: f64 = 100.0;
/// The time that pods take to stop makes no start late.
const TOLERANCE: Span = Span::seconds(30);

#[derive(Clone, Debug, Default)]
pub struct Margin {
    /// The logarithm of the factor.
    level: f64,
    first_estimates: FxHashMap<Key, Time>,
}

impl Margin {
    pub fn factor(&self) -> f64 {
        self.level.exp() * crate::knob("M0", 1.0)
    }

    pub fn set_factor(&mut self, factor: f64) {
        self.level = factor.clamp(1.0, LARGEST).ln();
    }

    pub fn estimate(&mut self, key: &Key, forecast: Time, now: Time) -> Time {
        let estimate = (forecast + (forecast - now).scaled(self.factor() - 1.0)).whole_seconds();
        self.first_estimates.entry(key.clone()).or_insert(estimate);
        estimate
    }

    pub fn record_start(&mut self, key: &Key, now: Time) {
        if let Some(estimate) = self.first_estimates.remove(key) {
            let is_late = f64::from(now > estimate + TOLERANCE);
            self.set_factor(
                (self.level
                    + crate::knob("STEP", STEP) * (is_late - crate::knob("LS", LATE_SHARE)))
                .exp(),
            );
        }
    }

    pub fn forget(&mut self, key: &Key) {
        self.first_estimates.remove(key);
    }
}
