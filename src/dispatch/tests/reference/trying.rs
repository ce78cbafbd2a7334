//! Tries one gang: it starts, preempts or reserves.

use muster_api::MakeRoom;

use super::room::{fit, sum};
use super::{Reference, Waiting};
use crate::nodes::GangPlacement;
use crate::order::Tier;
use crate::preemption::{ClaimPlan, plan_claim, room_for_other_claims};
use crate::queued_gang::TriedGang;
use crate::reservations::{Kind, Reservation, ReservedResources};

impl Reference<'_> {
    pub(super) fn try_preemptors(&mut self) {
        let mut preemptors =
            Vec::from_iter((0..self.gangs.len()).filter(|gang| self.has_claim(*gang)));
        preemptors.sort_by(|a, b| {
            self.order(*b, self.tier(*b, None))
                .cmp(&self.order(*a, self.tier(*a, None)))
        });
        for gang in preemptors {
            let queued = self.gangs[gang].queued.clone();
            let own = self.state.reservations.get(&queued).unwrap();
            let (mut to_start, mut to_evict) = (self.variants(gang), self.variants(gang));
            if !own.is_restored_claim() {
                let (claimed, has_evicted) = (
                    self.variant_of(gang, own),
                    own.claim().unwrap().eviction_order.is_some(),
                );
                to_start.retain(|variant| {
                    *variant == claimed || (!has_evicted && self.open_early(gang).contains(variant))
                });
                to_evict = vec![claimed];
            }
            if let Some((tried, placement)) = self.start(gang, &to_start) {
                self.admit(gang, &tried, placement);
            } else if let Some((tried, claim)) = self.preempt(gang, &to_evict) {
                self.state.claim(&tried, claim);
            } else {
                self.state.reservations.remove(&queued);
            }
        }
    }

    pub(super) fn try_gang(&mut self, gang: usize, tier: Tier) {
        let (queued, (candidates, first)) = (
            self.gangs[gang].queued.clone(),
            self.candidates(self.queue(gang)),
        );
        let untried_first = first.filter(|first| !self.gangs[*first].is_tried_as_first);
        match untried_first {
            Some(first) if first == gang => {
                self.state.reservations.remove(&queued);
                self.gangs[first].is_planned_early = false;
            }
            Some(first)
                if self.rank(first) > self.rank(gang) && !self.gangs[first].is_planned_early =>
            {
                let open = self.open(first, self.tier(first, Some(first)));
                _ = self.reserve(first, &open, Kind::Provisional)
                    || self.reserve(first, &self.variants(first), Kind::Provisional);
                self.gangs[first].is_planned_early = true;
            }
            _ => {}
        }

        let open = self.open(gang, tier);
        let back = open
            .first()
            .filter(|last| self.is_return(gang, **last) && self.is_vacated(gang, **last));
        let variants = back.map_or(open.clone(), |last| vec![*last]);
        let placement = self.start(gang, &variants);
        let claim = if placement.is_none() {
            self.preempt(gang, &variants)
        } else {
            None
        };
        let mut ahead = candidates
            .iter()
            .take_while(|other| **other != gang)
            .filter(|other| self.tier(**other, first) < tier);
        let goes_first = |other: &usize| {
            let other_gang = &self.gangs[*other];
            (other_gang.demoted_to.is_some()
                && other_gang.queued.demand.signature == queued.demand.signature)
                || self.start(*other, &self.variants(*other)).is_some()
        };
        if (placement.is_some() || claim.is_some()) && ahead.any(goes_first) {
            self.gangs[gang].demoted_to = Some(Tier::Ordinary);
        } else if let Some((tried, placement)) = placement {
            self.admit(gang, &tried, placement);
        } else if let Some((tried, claim)) = claim {
            self.state.claim(&tried, claim);
        } else {
            if untried_first == Some(gang) {
                let has_plan = self.reserve(gang, &open, Kind::Backfill);
                if !has_plan && open.len() < self.variants(gang).len() {
                    let is_overdue = self.state.is_overdue(&queued);
                    self.gangs[gang].demoted_to = Some(if is_overdue {
                        Tier::Overdue
                    } else {
                        Tier::Ordinary
                    });
                    return;
                }
                self.gangs[gang].has_no_plan = !has_plan;
                self.gangs[gang].is_tried_as_first = true;
            }
            self.gangs[gang].tried_in = self.gangs[gang].tried_in.into_iter().chain([tier]).min();
        }
    }

    fn start(&self, gang: usize, variants: &[usize]) -> Option<(TriedGang, GangPlacement)> {
        variants.iter().find_map(|variant| {
            let tried = self.tried(gang, *variant);
            self.assign(&tried).map(|placement| (tried, placement))
        })
    }

    /// If room is being vacated in one of the variants, the gang evicts nothing in the others.
    fn preempt(&mut self, gang: usize, variants: &[usize]) -> Option<(TriedGang, ClaimPlan)> {
        let vacated = variants
            .iter()
            .find(|variant| self.is_vacated(gang, **variant));
        let searched = vacated.map_or(variants, std::slice::from_ref);
        for &variant in searched {
            if let Some(claim) = self.find_victims(gang, variant) {
                return Some((self.tried(gang, variant), claim));
            }
            self.gangs[gang].searched_in_vain.push(variant);
        }
        self.gangs[gang].searched_in_vain.extend(variants);
        None
    }

    fn admit(&mut self, gang: usize, tried: &TriedGang, placement: GangPlacement) {
        self.state.admit(tried, placement);
        self.gangs[gang].is_admitted = true;
    }

    /// The other gangs' reservations that bind a gang.
    pub(super) fn binding<'s>(
        &'s self,
        tried: &'s TriedGang,
    ) -> impl Iterator<Item = &'s Reservation> {
        let binds = |other: &&Reservation| {
            other.binds(
                self.state.ledger.queues().tree(),
                tried.queued.queue(),
                &tried.entitled,
            )
        };
        self.state
            .reservations
            .iter()
            .filter(|other| other.gang.key != *tried.key())
            .filter(binds)
    }

    fn assign(&self, tried: &TriedGang) -> Option<GangPlacement> {
        let (ledger, end) = (
            &*self.state.ledger,
            tried
                .pending()
                .expected_run()
                .map(|run| self.state.now + run),
        );
        ledger
            .quotas()
            .check_room(&tried.key().namespace, &tried.queued.gang)
            .ok()?;
        let own = self
            .state
            .reservations
            .get(&tried.queued)
            .filter(|own| own.claim().is_some());
        // A preemptor that starts in another flavor respects the reservations of the last cycle.
        if own.is_some_and(|own| own.gang.demand.flavor != tried.queued.demand.flavor) {
            let last = self.state.previous.iter().filter(|other| {
                other.claim().is_none()
                    && other.binds(
                        ledger.queues().tree(),
                        tried.queued.queue(),
                        &tried.entitled,
                    )
            });
            let respected = last
                .chain(self.binding(tried))
                .filter(|other| !other.plan.is_passed_by(end));
            return fit(
                ledger,
                tried,
                &sum(respected.map(|other| &other.plan.kept)),
                &[],
                true,
            );
        }
        let own = own.and_then(|own| Some((own.claim()?, &own.plan)));
        // A preemptor that has evicted does not wait for the victims of later ones.
        let claimed = own
            .and_then(|(claim, _)| claim.eviction_order)
            .map(|order| {
                room_for_other_claims(
                    ledger,
                    tried,
                    &self.state.reservations,
                    (order, &[]),
                    |plan| &plan.kept,
                )
            });
        let kept = sum(self
            .binding(tried)
            .filter(|other| {
                !other.plan.is_passed_by(end) && (claimed.is_none() || other.claim().is_none())
            })
            .map(|other| &other.plan.kept)
            .chain(&claimed));
        let beside = |reserved: &ReservedResources| fit(ledger, tried, reserved, &[], true);
        if let Some((claim, plan)) = own {
            return beside(&sum([&kept, &claim.reserved_for_others]))
                .or_else(|| beside(&kept).filter(|_| plan.awaited.is_empty()));
        }
        // A guaranteed gang keeps off the nodes of overdue and guaranteed gangs if it can.
        let previous = self
            .state
            .previous
            .iter()
            .filter(|other| other.kind == Kind::Backfill && other.gang.key != *tried.key());
        let end = tried
            .pending()
            .expected_run()
            .map(|run| self.state.now + run);
        let previous = previous.filter(|other| !other.plan.is_passed_by(end));
        let mut avoiding = kept.clone();
        avoiding.nodes.raise_to(
            &sum(previous
                .filter(|other| other.is_overdue || other.is_entitled)
                .map(|other| &other.plan.total))
            .nodes,
        );
        let placement = beside(&kept)?;
        Some(
            beside(&avoiding)
                .filter(|_| !tried.entitled.is_empty())
                .unwrap_or(placement),
        )
    }

    fn find_victims(&mut self, gang: usize, variant: usize) -> Option<ClaimPlan> {
        let (tried, own) = (self.tried(gang, variant), &self.gangs[gang].queued);
        let has_failed_alike = self
            .gangs
            .iter()
            .filter(|other| other.searched_in_vain.contains(&variant))
            .any(|Waiting { queued, .. }| {
                queued.demand.signature == own.demand.signature
                    && queued.pending.sort_key.priority >= tried.pending().sort_key.priority
            });
        if tried.pending().make_room != MakeRoom::Preempt
            || (has_failed_alike && !tried.pending().preempting)
        {
            return None;
        }
        let (all, held_up_since) = (
            Vec::from_iter(self.state.ledger.bookings().iter()),
            self.state.held_up_since(&tried.queued),
        );
        let found = plan_claim(
            self.state.ledger,
            &tried,
            &self.state.reservations,
            &all,
            (self.state.now, held_up_since),
        );
        if let Err(none) = &found {
            self.state.record_failed_search(&tried.queued, none);
        }
        found.ok()
    }
}
