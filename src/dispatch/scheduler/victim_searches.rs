//! Bounds the work that one cycle spends on searches for victims that fail.
//!
//! A *round* gives every class one chance to search. It usually takes one cycle. If a cycle uses up its budget, the next
//! cycle goes on with the classes that have not searched yet, so the gangs at the front cannot starve the others.

use crate::ledger::{Booking, Ledger};
use crate::model::QueueId;
use crate::pending::Variant;
use crate::preemption::{Borrowers, is_stopping_slowly};
use crate::queued_gang::TriedGang;

/// A failed search costs `BASE_COST`, and 1 for each booking that it looked at.
const BUDGET: usize = 1024;
const BASE_COST: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct SearchRounds {
    round: u64,
    /// The last cycle ran out of budget.
    is_unfinished: bool,
    /// Something has changed while the round was unfinished, so its early results are out of date.
    needs_another: bool,
    borrowers: Borrowers,
    #[cfg(test)]
    pub has_no_budget: bool,
}

impl SearchRounds {
    pub fn note_change(&mut self) {
        self.needs_another |= self.is_unfinished;
    }

    /// Whether a cycle is due to go on searching, although nothing changes.
    pub fn has_deferred(&self) -> bool {
        self.is_unfinished || self.needs_another
    }
}

/// One cycle's part of a round.
pub struct VictimSearches<'a> {
    rounds: &'a mut SearchRounds,
    budget: usize,
    are_borrowers_fresh: bool,
    has_slow_victims: bool,
}

impl<'a> VictimSearches<'a> {
    pub fn new(rounds: &'a mut SearchRounds, ledger: &Ledger) -> Self {
        if !std::mem::take(&mut rounds.is_unfinished) {
            (rounds.round, rounds.needs_another) = (rounds.round + 1, false);
        }
        let has_slow_victims = ledger
            .bookings()
            .stopping()
            .any(|booking| is_stopping_slowly(ledger, booking));
        #[cfg(test)]
        if rounds.has_no_budget {
            return Self {
                rounds,
                budget: usize::MAX,
                are_borrowers_fresh: false,
                has_slow_victims,
            };
        }
        Self {
            rounds,
            budget: BUDGET,
            are_borrowers_fresh: false,
            has_slow_victims,
        }
    }

    fn borrowers(&mut self, ledger: &Ledger) -> &Borrowers {
        if !std::mem::replace(&mut self.are_borrowers_fresh, true) {
            self.rounds.borrowers.refresh(ledger);
        }
        &self.rounds.borrowers
    }

    pub fn has_budget(&self) -> bool {
        self.budget > 0
    }

    /// The priority with which a gang has searched in vain for this variant in this round.
    pub fn failed_priority(&self, variant: &Variant) -> Option<i32> {
        variant
            .failed_search
            .filter(|(round, _)| *round == self.rounds.round)
            .map(|(_, priority)| priority)
    }

    pub fn record_failure(&mut self, variant: &mut Variant, priority: i32, bookings: usize) {
        variant.failed_search = Some((
            self.rounds.round,
            self.failed_priority(variant)
                .map_or(priority, |failed| failed.max(priority)),
        ));
        self.budget = self.budget.saturating_sub(BASE_COST + bookings);
        self.rounds.is_unfinished = self.budget == 0;
    }

    /// Whether a gang without additional queues, which is within a guarantee at this depth, may have anything to reclaim.
    pub fn may_reclaim(&mut self, ledger: &Ledger, queue: QueueId, depth: usize) -> bool {
        self.has_slow_victims || self.borrowers(ledger).has_any_for(ledger, queue, depth)
    }

    /// The bookings that a gang may have the right to evict from, in the order of their slots.
    pub fn bookings_for<'l>(&mut self, ledger: &'l Ledger, tried: &TriedGang) -> Vec<&'l Booking> {
        let (tree, path) = (ledger.queues().tree(), &tried.queued.demand.path);
        let own = ledger.bookings().victims_in(
            path.queue(),
            path.charged()
                .iter()
                .any(|queue| tree.effective(*queue).evicts_lower()),
        );
        let mut slots = Vec::from_iter(
            own.take_while(|(priority, _)| *priority < tried.pending().sort_key.priority)
                .map(|(_, slot)| slot),
        );
        if !tried.entitled.is_empty() {
            let borrowers = self.borrowers(ledger);
            slots.extend(borrowers.slots_for(ledger, path, tried.reclaim_depth(tree)));
        }
        slots.sort_unstable();
        slots.dedup();
        slots
            .into_iter()
            .map(|slot| ledger.bookings().at(slot))
            .collect()
    }
}
