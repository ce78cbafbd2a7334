//! Which gang is tried next, and in which tier.

use std::collections::BTreeSet;

use muster_api::MakeRoom;

use super::Reference;
use super::room::could_ever_fit;
use crate::model::{QueueId, Rank};
use crate::order::{Order, Place, Tier};
use crate::quota::Policy;

impl Reference<'_> {
    pub(super) fn queue(&self, gang: usize) -> QueueId {
        self.gangs[gang].queued.queue()
    }

    pub(super) fn rank(&self, gang: usize) -> Rank<'_> {
        self.gangs[gang].queued.rank(
            self.state.now,
            self.state
                .ledger
                .queues()
                .tree()
                .effective(self.queue(gang))
                .max_priority,
        )
    }

    pub(super) fn has_claim(&self, gang: usize) -> bool {
        self.state.has_claim(&self.gangs[gang].queued)
    }

    /// The gangs of a queue that are not admitted, best first.
    fn line(&self, queue: QueueId) -> Vec<usize> {
        let mut line = Vec::from_iter(
            (0..self.gangs.len())
                .filter(|gang| self.queue(*gang) == queue && !self.gangs[*gang].is_admitted),
        );
        line.sort_by(|a, b| self.rank(*b).cmp(&self.rank(*a)));
        line
    }

    /// Returns the gangs of a queue that may be tried, and the first gang among them.
    pub(super) fn candidates(&self, queue: QueueId) -> (Vec<usize>, Option<usize>) {
        let (policy, mut candidates, mut first) = (
            self.state.ledger.queues().tree().effective(queue).policy,
            Vec::new(),
            None,
        );
        for gang in self.line(queue) {
            if !self.has_claim(gang) {
                candidates.push(gang);
                first = first.or_else(|| {
                    (policy != Policy::BestEffort && self.may_reserve(gang)).then_some(gang)
                });
            }
            if policy.is_strict() && (first.is_some() || self.has_claim(gang)) {
                break;
            }
        }
        (candidates, first)
    }

    fn may_reserve(&self, gang: usize) -> bool {
        let queued = &self.gangs[gang].queued;
        let could_fit = |variant| could_ever_fit(self.state.ledger, &self.tried(gang, variant));
        queued.pending.make_room != MakeRoom::Never
            && !self.gangs[gang].has_no_plan
            && (self.state.previous.get(queued).is_some()
                || self.variants(gang).into_iter().any(could_fit))
    }

    pub(super) fn tier(&self, gang: usize, first: Option<usize>) -> Tier {
        let (queued, mut deciding) = (&self.gangs[gang].queued, self.preferred(gang));
        if let Some(last) = deciding
            .iter()
            .find(|variant| self.is_return(gang, **variant))
        {
            deciding = vec![*last];
        }
        let of_variant = |variant| {
            let entitled = self.entitled(gang, variant);
            Tier::of(
                self.state.ledger.queues(),
                self.queue(gang),
                entitled,
                queued.pending.returning,
            )
        };
        let tier = deciding
            .into_iter()
            .map(of_variant)
            .max()
            .unwrap_or(Tier::Ordinary);
        match first == Some(gang) && self.state.is_overdue(queued) {
            _ if let Some(lower) = self.gangs[gang].demoted_to => lower,
            true => tier.max(Tier::Overdue),
            false => tier,
        }
    }

    pub(super) fn order(&self, gang: usize, tier: Tier) -> (Order, Rank<'_>) {
        let (queues, since) = (
            self.state.ledger.queues(),
            self.state.reserved_since(&self.gangs[gang].queued),
        );
        let rank = self.rank(gang);
        (
            Order::new(
                queues,
                self.queue(gang),
                tier,
                Place::from(rank),
                since,
                |queue| queues.share(queue, self.state.now),
            ),
            self.rank(gang),
        )
    }

    /// The best gang that has not been tried in its present tier, or if it has several variants in the lowest tier too.
    /// A queue's first gang is tried once as such.
    pub(super) fn next(&self) -> Option<(usize, Tier)> {
        let mut untried = Vec::new();
        for queue in BTreeSet::from_iter((0..self.gangs.len()).map(|gang| self.queue(gang))) {
            let (candidates, first) = self.candidates(queue);
            for gang in candidates {
                let (tier, waiting) = (self.tier(gang, first), &self.gangs[gang]);
                let has_had = |tier| waiting.tried_in.is_some_and(|lowest| lowest <= tier);
                let is_tried = if first == Some(gang) {
                    waiting.is_tried_as_first
                } else {
                    has_had(tier)
                };
                let turn = match is_tried {
                    false => tier,
                    true if self.variants(gang).len() > 1 && !has_had(Tier::Ordinary) => {
                        Tier::Ordinary
                    }
                    true => continue,
                };
                untried.push((self.order(gang, turn), gang, turn));
            }
        }
        untried
            .into_iter()
            .max()
            .map(|(_, gang, tier)| (gang, tier))
    }
}
