//! Keeps reclaim from wasting a borrower's work again and again.
//!
//! A gang is safe from reclaim for as long after its start as it has lost to earlier preemptions. What it has lost so
//! at least doubles with each eviction, and it ends after a few. Its queue's `maxProtection` bounds the owner's wait.

use muster_api::Time;

use super::booking::{Claim, End};
use super::ledger::Dispatcher;

/// Why nothing is evicted for a gang yet.
pub struct Protection {
    /// When the first protection of a possible victim ends.
    pub retry: Time,
    pub message: String,
}

impl Dispatcher {
    /// Until when a booking cannot be reclaimed whole by a gang that protection first held up at `held_up`.
    pub(super) fn protected_until(&self, claim: &Claim, held_up: Option<Time>) -> Option<Time> {
        // Work without an end has no result to lose. Borrowers that start one after another must not add up their times.
        let applies = claim.end != End::Never && held_up.is_none_or(|since| claim.admitted <= since);
        applies.then(|| claim.admitted + claim.lost.min(self.queues.terms(&claim.seat.queue).max_protection()))
    }
}
