//! Keeps the predictions of waiting gangs up to date with the runs that end, and with those that outlive theirs.

use muster_api::usage::{Outcome, Run};
use muster_api::{Span, Time};
use rustc_hash::FxHashMap;

use super::run_times::{Accuracy, RunTimes};
use crate::ledger::Ledger;
use crate::model::WorkKind;
use crate::scheduler::Scheduler;

/// The least time between two updates, each of which looks at every waiting gang.
const UPDATE_GAP: Span = Span::seconds(10);
/// A waiting gang keeps its prediction until the new one differs by this part of it.
const WORTH_AN_UPDATE: f64 = 0.1;

#[derive(Clone, Debug, Default)]
pub struct Predictions {
    run_times: RunTimes,
    /// By `WorkKind::user`: the accuracy of each user who has running work that has outlived its prediction, with that work.
    with_running: FxHashMap<u64, Accuracy>,
    is_outdated: bool,
    updated_at: Option<Time>,
}

impl Predictions {
    pub fn predict(&self, kind: &WorkKind) -> Option<Span> {
        let accuracy = self.with_running.get(&kind.user).copied();
        let accuracy = accuracy.unwrap_or_else(|| self.run_times.accuracy(kind));
        self.run_times.predict(kind, accuracy)
    }

    pub fn learn(&mut self, run: &Run) {
        let was_cut_short = run.outcome != Outcome::Finished;
        self.run_times
            .learn(&WorkKind::of(run), run.duration(), was_cut_short);
        self.is_outdated = true;
    }

    /// Forgets all runs, so that an earlier history can be learned first.
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    fn count_running(&mut self, ledger: &Ledger, now: Time) {
        self.with_running.clear();
        for request in ledger.bookings().iter().map(|booking| &booking.request) {
            let ran = now - request.admitted;
            let outlived = request
                .predicted
                .filter(|predicted| request.running && ran > *predicted);
            if let Some(predicted) = outlived {
                let kind = WorkKind::of_user(&request.queues.queue, &request.sort_key.user);
                let accuracy = self.with_running.entry(kind.user);
                accuracy
                    .or_insert_with(|| self.run_times.accuracy(&kind))
                    .add(ran, predicted);
            }
        }
    }

    /// Must be called before each cycle.
    pub fn update(&mut self, scheduler: &mut Scheduler, now: Time) {
        self.is_outdated |= scheduler.ledger_mut().raise_predictions(now);
        if !self.is_outdated || self.updated_at.is_some_and(|at| now < at + UPDATE_GAP) {
            return;
        }
        (self.is_outdated, self.updated_at) = (false, Some(now));
        self.count_running(scheduler.ledger(), now);
        let is_near = |(old, new): (Span, Span)| {
            (old.as_hours() - new.as_hours()).abs() < old.as_hours() * WORTH_AN_UPDATE
        };
        let changed = scheduler.pending().iter().filter_map(|(key, pending)| {
            let (old, new) = (pending.predicted, self.predict(pending.kind.as_ref()?));
            (old != new && !old.zip(new).is_some_and(is_near)).then(|| (key.clone(), new))
        });
        for (key, predicted) in Vec::from_iter(changed) {
            scheduler.set_prediction(&key, predicted);
        }
    }

    /// When `update` could next change something for a waiting gang.
    pub fn next_update(&self, scheduler: &Scheduler) -> Option<Time> {
        (scheduler.pending().count() > 0).then_some(())?;
        let mut bookings = scheduler.ledger().bookings().with_expected_end();
        let outlived = bookings.find_map(|booking| booking.predicted_end());
        let due = self.updated_at.filter(|_| self.is_outdated);
        outlived
            .into_iter()
            .chain(due.map(|at| at + UPDATE_GAP))
            .min()
    }
}
