//! For how long a whole gang is safe from a preemptor that has the right to evict it.
//!
//! A gang that started after the preemptor was first held up gets no protection, or new gangs could delay the preemptor
//! for ever. So a preemptor waits no longer than the longest of its `maxWait` and its victims' `minRunTime` and
//! `maxProtection`.

use muster_api::{Span, Time};

use super::preemptor::Preemptor;
use crate::ledger::{Booking, Ledger};
use crate::model::End;

/// Less work than this is not worth any wait.
const CHEAP_LOSS: Span = Span::seconds(300);
/// An hour of lost work counts as this many hours of waiting. Lost work is gone, while a preemptor that waits leaves the
/// nodes busy.
const WEIGHT_OF_LOSS: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The eviction would waste more than the preemptor's wait does.
    CostlyLoss,
    EndsSoon,
    EvictedBefore,
    MinRunTime,
}

impl Cause {
    /// What a preemptor is told. `victim` is a name.
    pub fn describe(self, victim: &str, until: Time) -> String {
        let (until, max_wait) = (until.whole_seconds(), "preemption.maxWait limits that time");
        match self {
            Self::CostlyLoss => format!(
                "evicting {victim} would lose much work, so it waits until {until} for other work to end; {max_wait}"
            ),
            Self::EndsSoon => format!(
                "{victim} is expected to end by {until}, so it is not evicted before then; {max_wait}"
            ),
            Self::EvictedBefore => format!(
                "{victim} borrows the room, and is safe from reclaim until {until} because it was evicted before; \
                 its queue's preemption.maxProtection limits that time"
            ),
            Self::MinRunTime => format!(
                "{victim} is safe from preemption until {until}, by its queue's preemption.minRunTime"
            ),
        }
    }
}

/// The preemptor waits until the resource-hours that it has gone without weigh as much as those that the victim would
/// lose. It waits up to twice as long for a victim that is expected to end by then.
fn worth_waiting(
    ledger: &Ledger,
    booking: &Booking,
    preemptor: &Preemptor,
    since: Time,
) -> Option<(Time, Cause)> {
    let (queues, unsaved) = (ledger.queues(), since - booking.request.unsaved_since());
    (unsaved >= CHEAP_LOSS).then_some(())?;
    let [theirs, ours] = [&booking.charged, preemptor.request]
        .map(|it| it.of_flavor(None).fraction_of(queues.capacity()));
    let most = queues.tree().effective(preemptor.path.queue()).max_wait();
    let wait = unsaved.scaled(theirs / ours * WEIGHT_OF_LOSS);
    match booking.end() {
        End::By(end) if end - since <= wait.times(2).min(most) && end - since > wait => {
            Some((end, Cause::EndsSoon))
        }
        _ => Some((since + wait.min(most), Cause::CostlyLoss)),
    }
}

/// `None` if the gang may be evicted now.
pub fn protected_until(
    ledger: &Ledger,
    booking: &Booking,
    preemptor: &Preemptor,
    is_reclaim: bool,
    now: Time,
) -> Option<(Time, Cause)> {
    let (request, since) = (&booking.request, preemptor.held_up_since.unwrap_or(now));
    (request.admitted <= since).then_some(())?;
    let spec = ledger.queues().tree().effective(booking.path.queue());
    let least_run = (request.admitted + spec.min_run_time(), Cause::MinRunTime);
    // Work without an end has no result to lose.
    let has_result = request.end != End::Never;
    // Each eviction at least doubles this time, so the gang can finish after a few evictions.
    let earned = request.admitted + request.lost.min(spec.max_protection());
    let earned = (has_result && is_reclaim).then_some((earned, Cause::EvictedBefore));
    // The members of a running gang keep all of its other pods waiting, so they do not wait by choice.
    let costly = (has_result && request.running && !preemptor.is_charged)
        .then(|| worth_waiting(ledger, booking, preemptor, since))
        .flatten();
    let all = [request.running.then_some(least_run), earned, costly];
    all.into_iter()
        .flatten()
        .max()
        .filter(|(until, _)| *until > now)
}
