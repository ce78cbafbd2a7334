//! Predicts a run time from the last runs of the same kind of work.
//!
//! A user could run a few short jobs to get a short prediction for a long one. So each user's predictions are raised by
//! how far that user's runs have outlived theirs. That is a ratio of summed times, which short runs cannot wash out.

use std::collections::BTreeMap;

use muster_api::Span;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::model::WorkKind;

/// A prediction is the mean of this many runs.
const RUNS: usize = 3;
/// Run times vary by more than this through image pulls and retries alone.
const SHORTEST: Span = Span::seconds(60);
/// The kinds that were used longest ago are forgotten beyond this number.
const MAX_KINDS: usize = 50_000;
/// A user's runs may outlive their predictions by this factor before the predictions are raised.
const TOLERATED: f64 = 2.0;
/// Earlier runs fade by a factor of e for this many hours of a user's later runs.
const FADING_HOURS: f64 = 72.0;

/// One user's runs in one queue, in hours.
#[derive(Clone, Copy, Debug, Default)]
pub struct Accuracy {
    ran: f64,
    /// The part of `ran` that was within the predictions.
    predicted: f64,
    longest: f64,
}

impl Accuracy {
    pub fn add(&mut self, ran: Span, predicted: Span) {
        let kept = (-ran.as_hours() / FADING_HOURS).exp();
        self.ran = self.ran * kept + ran.as_hours();
        self.predicted = self.predicted * kept + ran.min(predicted).as_hours();
        self.longest = ran.as_hours().max(self.longest * kept);
    }

    /// No further than the user's longest run.
    fn raise(&self, predicted: Span) -> Span {
        let factor =
            (self.ran / self.predicted / TOLERATED).min(self.longest / predicted.as_hours());
        if self.predicted > 0.0 && factor > 1.0 {
            predicted.scaled(factor)
        } else {
            predicted
        }
    }
}

#[derive(Clone, Debug, Default)]
struct Recent {
    runs: SmallVec<[Span; RUNS]>,
    /// Only in the entry of a user.
    accuracy: Accuracy,
    /// Its key in `RunTimes::by_age`.
    learned: u64,
}

#[derive(Clone, Debug, Default)]
pub struct RunTimes {
    kinds: FxHashMap<u64, Recent>,
    by_age: BTreeMap<u64, u64>,
    clock: u64,
}

impl RunTimes {
    fn mean(&self, kind: &WorkKind) -> Option<Span> {
        // A run timeout says more than the runs of other kinds of work do.
        let most = if kind.has_timeout {
            kind.series.len()
        } else {
            usize::MAX
        };
        let runs = &kind
            .levels()
            .take(most)
            .find_map(|level| self.kinds.get(&level))?
            .runs;
        let each = runs.iter().map(|run| run.as_millis() / runs.len() as i64);
        Some(Span::millis(each.sum()).max(SHORTEST))
    }

    pub fn accuracy(&self, kind: &WorkKind) -> Accuracy {
        self.kinds
            .get(&kind.user)
            .map(|own| own.accuracy)
            .unwrap_or_default()
    }

    /// In whole seconds. `accuracy` is that of the kind's user.
    pub fn predict(&self, kind: &WorkKind, accuracy: Accuracy) -> Option<Span> {
        Some(Span::seconds(
            accuracy.raise(self.mean(kind)?).as_millis() / 1000,
        ))
    }

    /// A run that was cut short shows only that the work takes at least that long.
    pub fn learn(&mut self, kind: &WorkKind, ran: Span, was_cut_short: bool) {
        let mean = self.mean(kind);
        if was_cut_short && mean.is_none_or(|mean| ran <= mean) {
            return;
        }
        for level in kind.levels() {
            let recent = self.kinds.entry(level).or_default();
            if recent.runs.len() == RUNS {
                recent.runs.remove(0);
            }
            recent.runs.push(ran);
            if let Some(mean) = mean.filter(|_| level == kind.user) {
                recent.accuracy.add(ran, mean);
            }
            self.clock += 1;
            self.by_age
                .remove(&std::mem::replace(&mut recent.learned, self.clock));
            self.by_age.insert(self.clock, level);
        }
        while self.kinds.len() > MAX_KINDS
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.kinds.remove(&oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Span = Span::seconds(3600);

    fn predict(all: &RunTimes, kind: &WorkKind) -> Option<Span> {
        all.predict(kind, all.accuracy(kind))
    }

    #[test]
    fn a_prediction_is_the_mean_of_the_last_runs() {
        let (mut all, kind) = (RunTimes::default(), WorkKind::of_user("q", "ann"));
        for hours in [9, 3, 2, 1] {
            all.learn(&kind, HOUR.times(hours), false);
        }
        assert_eq!(predict(&all, &kind), Some(HOUR.times(2)));
    }

    #[test]
    fn a_run_that_was_cut_short_can_only_raise_a_prediction() {
        let (mut all, kind) = (RunTimes::default(), WorkKind::of_user("q", "ann"));
        all.learn(&kind, HOUR, true);
        assert_eq!(predict(&all, &kind), None);
        all.learn(&kind, HOUR.times(2), false);
        all.learn(&kind, HOUR, true);
        assert_eq!(predict(&all, &kind), Some(HOUR.times(2)));
        all.learn(&kind, HOUR.times(4), true);
        assert_eq!(predict(&all, &kind), Some(HOUR.times(3)));
    }

    #[test]
    fn the_kinds_that_were_used_longest_ago_are_forgotten() {
        let (mut all, kind) = (RunTimes::default(), |index: usize| {
            WorkKind::of_user(&index.to_string(), "ann")
        });
        (0..MAX_KINDS / 4).for_each(|index| all.learn(&kind(index), HOUR, false));
        assert_eq!([all.kinds.len(), all.by_age.len()], [MAX_KINDS; 2]);
        let remembered = [0, MAX_KINDS / 4 - 1].map(|index| predict(&all, &kind(index)));
        assert_eq!(remembered, [None, Some(HOUR)]);
    }
}
