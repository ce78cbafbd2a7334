//! The rules of `docs/reference/scheduling.md`, written as plainly as possible. It tries every waiting gang in every cycle, and has
//! no classes, caches, parking or budgets. `World::cycle` holds the real scheduler to the same decisions.
//!
//! It shares with the real one what the rules leave to a heuristic or state as a formula: the placement of pods on nodes,
//! the choice among victims and the room of several preemptors, a queue's share, the variants of a gang, when a reservation yields, and how long a large gang's plan stands.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{MakeRoom, Quantity};
use smol_str::SmolStr;

use crate::backfill::standing_plan;
use crate::ledger::{Booking, Ledger, Victim, loads_of};
use crate::model::{End, PendingGang, QueueId, Rank};
use crate::nodes::{
    GangPlacement, NodeSnapshot, PodToPlace, ShortGroup, matters_from_afar, place_gang,
};
use crate::order::{Order, Place, Tier};
use crate::pending::PendingQueues;
use crate::preemption::{ClaimPlan, fits_once_vacated, plan_claim, room_for_other_claims};
use crate::queued_gang::{QueuedGang, TriedGang};
use crate::quota::{Limit, Need, Policy};
use crate::reservations::{Kind, Plan, PlanBasis, Reservation, ReservedResources};
use crate::scheduler::CycleState;

/// A waiting gang, and what has happened to it in this cycle.
struct Waiting {
    queued: Arc<QueuedGang>,
    is_admitted: bool,
    /// The lowest tier in which it has been tried.
    tried_in: Option<Tier>,
    is_tried_as_first: bool,
    is_planned_early: bool,
    demoted_to: Option<Tier>,
    has_no_plan: bool,
    /// The variants for which it has.
    searched_in_vain: Vec<usize>,
}

struct Planned {
    tried: TriedGang,
    plan: Plan,
    basis: Option<PlanBasis>,
    is_quota_only: bool,
}

struct Reference<'a> {
    state: CycleState<'a>,
    gangs: Vec<Waiting>,
    /// The flavors that each queue's work waited for as the cycle began.
    wanted: BTreeSet<(SmolStr, QueueId)>,
}

pub fn schedule<'a>(state: CycleState<'a>, pending: &PendingQueues) -> CycleState<'a> {
    let gangs = pending
        .iter()
        .filter_map(|(key, _)| pending.queued(key))
        .map(|queued| Waiting {
            queued: queued.clone(),
            is_admitted: false,
            tried_in: None,
            is_tried_as_first: false,
            is_planned_early: false,
            demoted_to: None,
            has_no_plan: false,
            searched_in_vain: Vec::new(),
        });
    let mut reference = Reference {
        state,
        gangs: gangs.collect(),
        wanted: BTreeSet::new(),
    };
    reference.wanted = reference.wanted_flavors();
    reference.try_preemptors();
    while let Some((gang, tier)) = reference.next() {
        reference.try_gang(gang, tier);
    }
    reference.state
}

/// Flavors. A variant is an index into `Demand::variants`.
impl Reference<'_> {
    fn tried(&self, gang: usize, variant: usize) -> TriedGang {
        TriedGang::new(self.state.ledger, self.gangs[gang].queued.variant(variant))
    }

    fn flavor(&self, gang: usize, variant: usize) -> Option<&SmolStr> {
        self.gangs[gang].queued.demand.variants()[variant]
            .flavor
            .as_ref()
    }

    fn entitled(&self, gang: usize, variant: usize) -> impl Iterator<Item = QueueId> {
        let demand = &self.gangs[gang].queued.demand.variants()[variant];
        self.state
            .ledger
            .queues()
            .entitled(&demand.path, &demand.request)
    }

    fn is_in_stock(&self, gang: usize, variant: usize) -> bool {
        let until = |flavor: &SmolStr| self.state.ledger.queues().out_of_stock_until(flavor);
        self.flavor(gang, variant)
            .and_then(until)
            .is_none_or(|until| until <= self.state.now)
    }

    /// Those that are out of stock come last.
    fn variants(&self, gang: usize) -> Vec<usize> {
        let all = 0..self.gangs[gang].queued.demand.variants().len();
        let (in_stock, others): (Vec<_>, Vec<_>) =
            all.partition(|variant| self.is_in_stock(gang, *variant));
        [in_stock, others].concat()
    }

    /// Those in stock, unless there are none.
    fn preferred(&self, gang: usize) -> Vec<usize> {
        let all = self.variants(gang);
        let in_stock = Vec::from_iter(
            all.iter()
                .copied()
                .filter(|variant| self.is_in_stock(gang, *variant)),
        );
        if in_stock.is_empty() { all } else { in_stock }
    }

    fn is_return(&self, gang: usize, variant: usize) -> bool {
        let PendingGang {
            returning,
            last_flavor,
            ..
        } = &self.gangs[gang].queued.pending;
        *returning && last_flavor.is_some() && last_flavor.as_ref() == self.flavor(gang, variant)
    }

    fn variant_of(&self, gang: usize, reservation: &Reservation) -> usize {
        let flavor = reservation.gang.demand.flavor.as_ref();
        let mut all = self.variants(gang).into_iter();
        all.find(|variant| self.flavor(gang, *variant) == flavor)
            .unwrap()
    }

    fn wanted_flavors(&self) -> BTreeSet<(SmolStr, QueueId)> {
        let mut wanted = BTreeSet::new();
        for gang in 0..self.gangs.len() {
            for variant in self.variants(gang) {
                let tried = self.tried(gang, variant);
                let stops = |need: &Need| match need.limit {
                    Limit::Max(queue, _) | Limit::MaxRunning(queue) => {
                        need.asked > need.hard || (queue == self.queue(gang) && !need.is_met_now())
                    }
                    Limit::Unlent(..) | Limit::Quota(_) => false,
                };
                let empty = NodeSnapshot::emptied(self.state.ledger.nodes(), &tried.spec.pools);
                if let Some(flavor) = self.flavor(gang, variant)
                    && !tried.needs.iter().any(stops)
                    && ShortGroup::find(&empty, &tried.queued.gang).is_none()
                {
                    wanted.insert((flavor.clone(), self.queue(gang)));
                }
            }
        }
        wanted
    }

    /// The variants that a gang may use when it goes ahead of other queues.
    fn open_early(&self, gang: usize) -> Vec<usize> {
        let is_open = |variant: &usize| {
            let is_wanted = |(flavor, queue): &(SmolStr, QueueId)| {
                Some(flavor) == self.flavor(gang, *variant) && *queue != self.queue(gang)
            };
            self.variants(gang).len() == 1
                || self.entitled(gang, *variant).next().is_some()
                || self.is_return(gang, *variant)
                || !self.wanted.iter().any(is_wanted)
        };
        self.preferred(gang).into_iter().filter(is_open).collect()
    }

    fn open(&self, gang: usize, tier: Tier) -> Vec<usize> {
        match tier {
            Tier::Guaranteed(_) | Tier::Returning => self.open_early(gang),
            Tier::Overdue | Tier::Ordinary => self.variants(gang),
        }
    }

    fn is_vacated(&self, gang: usize, variant: usize) -> bool {
        fits_once_vacated(
            self.state.ledger,
            &self.tried(gang, variant),
            &self.state.reservations,
        )
    }
}

/// The order.
impl Reference<'_> {
    fn queue(&self, gang: usize) -> QueueId {
        self.gangs[gang].queued.queue()
    }

    fn rank(&self, gang: usize) -> Rank<'_> {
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

    fn has_claim(&self, gang: usize) -> bool {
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
    fn candidates(&self, queue: QueueId) -> (Vec<usize>, Option<usize>) {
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

    fn tier(&self, gang: usize, first: Option<usize>) -> Tier {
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

    fn order(&self, gang: usize, tier: Tier) -> (Order, Rank<'_>) {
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
                Place::new(rank.priority, rank.sort_key.since),
                since,
                |queue| queues.share(queue, self.state.now),
            ),
            self.rank(gang),
        )
    }

    /// The best gang that has not been tried in its present tier, or if it has several variants in the lowest tier too.
    /// A queue's first gang is tried once as such.
    fn next(&self) -> Option<(usize, Tier)> {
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

/// Trying one gang.
impl Reference<'_> {
    fn try_preemptors(&mut self) {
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

    fn try_gang(&mut self, gang: usize, tier: Tier) {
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
    fn binding<'s>(&'s self, tried: &'s TriedGang) -> impl Iterator<Item = &'s Reservation> {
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
            tried.pending().run.map(|run| self.state.now + run),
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
            self.state.timers.held_up_since.get(tried.key()).copied(),
        );
        let found = plan_claim(
            self.state.ledger,
            &tried,
            &self.state.reservations,
            &all,
            (self.state.now, held_up_since),
        );
        if let Err(none) = &found {
            self.state.record_failed_search(tried.key(), none);
        }
        found.ok()
    }

    /// Returns false if the gang can never fit in these variants.
    fn reserve(&mut self, gang: usize, open: &[usize], kind: Kind) -> bool {
        let plan = |variant| {
            Some((
                variant,
                self.plan_variant(self.tried(gang, variant), &kind)?,
            ))
        };
        let kept = self
            .state
            .previous
            .get(&self.gangs[gang].queued)
            .and_then(|old| {
                let (variant, new) = plan(self.variant_of(gang, old))?;
                let keeps_nodes =
                    self.is_in_stock(gang, variant) && old.basis.is_some() && new.basis.is_some();
                (open.contains(&variant) && (new.is_quota_only || keeps_nodes))
                    .then_some((variant, new))
            });
        let could_fit = |variant: &usize| {
            self.variants(gang).len() == 1
                || could_ever_fit(self.state.ledger, &self.tried(gang, *variant))
        };
        let start = |plan: &Plan| {
            let ends = plan
                .awaited
                .iter()
                .map(|victim| self.state.ledger.bookings().get(&victim.key).unwrap().end());
            plan.start.map(End::By).or(ends.max()).unwrap_or(End::Now)
        };
        let best = || {
            let plans = open.iter().copied().filter(could_fit).filter_map(plan);
            plans.min_by_key(|(variant, new)| {
                (
                    !self.is_in_stock(gang, *variant),
                    new.basis.is_none(),
                    start(&new.plan),
                )
            })
        };
        let Some((_, new)) = kept.or_else(best) else {
            return false;
        };
        self.state
            .reserve(&new.tried, kind, new.plan, new.basis, new.is_quota_only);
        true
    }

    fn plan_variant(&self, mut tried: TriedGang, kind: &Kind) -> Option<Planned> {
        let alone = ReservedResources::default();
        let is_alike = |other: &&Reservation| {
            other.kind == *kind
                && !other.is_quota_only
                && other.gang.gang.node_kind() == tried.queued.gang.node_kind()
        };
        let is_quota_only = match kind {
            Kind::Provisional => self
                .state
                .previous
                .get(&tried.queued)
                .is_some_and(|old| old.is_quota_only),
            _ => {
                self.state.reservations.iter().filter(is_alike).count()
                    >= tried.queued.demand.backfill_depth
            }
        };
        let roots = Vec::from_iter(
            tried
                .queued
                .demand
                .path
                .iter()
                .filter(|id| self.state.ledger.queues().tree().parent(*id).is_none()),
        );
        tried.needs.retain(|need| match need.limit {
            Limit::Unlent(queue, _) => !(is_quota_only && roots.contains(&queue)),
            _ => true,
        });
        let ahead = sum(self.binding(&tried).map(|other| &other.plan.total));
        let standing = self
            .state
            .previous
            .get(&tried.queued)
            .filter(|old| old.gang.demand.flavor == tried.queued.demand.flavor)
            .and_then(|old| standing_plan(self.state.ledger, &tried, old, &ahead));
        let fresh = || {
            Some((
                self.plan(&tried, &ahead, true)?,
                PlanBasis::new(self.state.ledger, ahead.clone()),
            ))
        };
        let (plan, basis) = match standing.or_else(fresh).filter(|_| !is_quota_only) {
            Some((plan, basis)) => (plan, Some(basis)),
            None if is_quota_only || self.plan(&tried, &alone, true).is_some() => {
                (self.plan(&tried, &alone, false)?, None)
            }
            None => return None,
        };
        Some(Planned {
            tried,
            plan,
            basis,
            is_quota_only,
        })
    }

    /// Waits for wrappers in the order of their ends: first for each limit, and then for nodes.
    fn plan(&self, tried: &TriedGang, ahead: &ReservedResources, with_nodes: bool) -> Option<Plan> {
        let ledger = &*self.state.ledger;
        let mut ending = Vec::from_iter(
            ledger
                .bookings()
                .iter()
                .filter(|booking| booking.end() != End::Never),
        );
        ending.sort_by_key(|booking| (booking.end(), booking.summary.admitted, &booking.key));
        let mut gone: Vec<&Booking> = Vec::new();
        let is_new = |gone: &[&Booking], booking: &Booking| {
            gone.iter().all(|other| other.key != booking.key)
        };
        for need in &tried.needs {
            while !need.is_met(ahead.of(&need.limit), freed(ledger, need, &gone)) {
                let is_charged = |booking: &Booking| match &need.limit {
                    Limit::Max(queue, _) | Limit::Unlent(queue, _) | Limit::MaxRunning(queue) => {
                        booking.path.contains(*queue)
                    }
                    Limit::Quota(quota) => booking.key.namespace == quota.namespace,
                };
                gone.push(
                    ending
                        .iter()
                        .find(|booking| is_charged(booking) && is_new(&gone, booking))?,
                );
            }
        }
        let last = |gone: &[&Booking]| {
            gone.iter()
                .map(|booking| booking.end())
                .max()
                .unwrap_or(End::Now)
        };
        if let (End::By(_), true) = (last(&gone), with_nodes) {
            gone.extend(Vec::from_iter(
                ending
                    .iter()
                    .filter(|booking| booking.end() <= last(&gone) && is_new(&gone, booking))
                    .take(64),
            ));
        }
        while fit(ledger, tried, ahead, &gone, with_nodes).is_none() {
            gone.push(ending.iter().find(|booking| is_new(&gone, booking))?);
        }
        let last = last(&gone);
        for index in (0..gone.len()).rev().filter(|_| last == End::Unknown) {
            let fewer = [&gone[..index], &gone[index + 1..]].concat();
            gone = if fit(ledger, tried, ahead, &fewer, with_nodes).is_some() {
                fewer
            } else {
                gone
            };
        }
        let nodes = fit(ledger, tried, ahead, &gone, with_nodes)?.loads;
        gone.retain(|booking| {
            tried.needs.iter().any(|need| {
                !Victim::whole(booking)
                    .frees(&need.limit, ledger.quotas())
                    .is_zero()
            }) || booking.on_nodes.iter().any(|(node, other)| {
                let mut groups = tried.queued.gang.groups().take_while(|_| with_nodes);
                nodes.contains(*node)
                    || groups.any(|group| {
                        matters_from_afar(
                            ledger.nodes(),
                            &PodToPlace::new(ledger.nodes(), &group.requirements),
                            other,
                        )
                    })
            })
        });
        let total = ReservedResources::new(&tried.needs, nodes);
        let awaited = Vec::from_iter(gone.into_iter().map(Victim::whole));
        let plan = Plan::new(
            ledger,
            total,
            &awaited,
            &loads_of(&awaited, ledger.nodes()),
            ahead,
        );
        Some(Plan {
            start: if let End::By(time) = last {
                Some(time)
            } else {
                None
            },
            ..plan
        })
    }
}

fn sum<'a>(all: impl IntoIterator<Item = &'a ReservedResources>) -> ReservedResources {
    let mut sum = ReservedResources::default();
    all.into_iter().for_each(|one| sum.add(one));
    sum
}

/// For a lending limit, this counts afresh what the other queues would keep, from the bookings that stay.
fn freed(ledger: &Ledger, need: &Need, gone: &[&Booking]) -> Quantity {
    let Limit::Unlent(top, resource) = &need.limit else {
        let each = gone
            .iter()
            .map(|booking| Victim::whole(booking).frees(&need.limit, ledger.quotas()));
        return each.fold(Quantity::ZERO, Quantity::plus);
    };
    let held = |gone: &[&Booking]| {
        let stay = ledger
            .bookings()
            .iter()
            .filter(|booking| gone.iter().all(|other| other.key != booking.key));
        let stay = Vec::from_iter(stay);
        usage_of(&stay, *top, resource).plus(kept_below(ledger, &stay, *top, need, resource))
    };
    assert_eq!(held(&[]), need.used, "the kept amounts have drifted");
    need.used.minus(held(gone))
}

fn usage_of(bookings: &[&Booking], queue: QueueId, resource: &str) -> Quantity {
    let charged = bookings
        .iter()
        .filter(|booking| booking.path.contains(queue));
    charged
        .map(|booking| booking.charged.get(resource))
        .fold(Quantity::ZERO, Quantity::plus)
}

fn kept_below(
    ledger: &Ledger,
    bookings: &[&Booking],
    queue: QueueId,
    need: &Need,
    resource: &str,
) -> Quantity {
    let (queues, tree) = (ledger.queues(), ledger.queues().tree());
    let kept = |child: QueueId| {
        let limit = tree
            .valid_spec(child)
            .and_then(|spec| spec.charged_lending_limit().remove(resource));
        let guarantee = queues.guarantees().lendable(child).get(resource);
        let floor = limit
            .filter(|_| !need.own_floors.contains(&child))
            .map_or(Quantity::ZERO, |limit| guarantee.minus(limit));
        floor
            .minus(usage_of(bookings, child, resource))
            .max(kept_below(ledger, bookings, child, need, resource))
    };
    let children = tree
        .ids()
        .filter(|child| tree.parent(*child) == Some(queue));
    children.map(kept).fold(Quantity::ZERO, Quantity::plus)
}

fn could_ever_fit(ledger: &Ledger, tried: &TriedGang) -> bool {
    let ending = Vec::from_iter(
        ledger
            .bookings()
            .iter()
            .filter(|booking| booking.end() != End::Never),
    );
    let removed = loads_of(
        &Vec::from_iter(ending.iter().copied().map(Victim::whole)),
        ledger.nodes(),
    );
    let (gang, nodes) = (
        &tried.queued.gang,
        NodeSnapshot::new(ledger.nodes(), &tried.spec.pools),
    );
    fit(ledger, tried, &ReservedResources::default(), &ending, false).is_some()
        && ShortGroup::find(
            &NodeSnapshot {
                removed: Some(&removed),
                ..nodes
            },
            gang,
        )
        .is_none()
        && place_gang(&NodeSnapshot::emptied(nodes.nodes, nodes.pools), gang).is_ok()
}

/// Where a gang would run beside what is reserved, if these bookings were gone.
fn fit(
    ledger: &Ledger,
    tried: &TriedGang,
    reserved: &ReservedResources,
    gone: &[&Booking],
    with_nodes: bool,
) -> Option<GangPlacement> {
    tried
        .needs
        .iter()
        .all(|need| need.is_met(reserved.of(&need.limit), freed(ledger, need, gone)))
        .then_some(())?;
    let removed = loads_of(
        &Vec::from_iter(gone.iter().copied().map(Victim::whole)),
        ledger.nodes(),
    );
    let nodes = NodeSnapshot {
        removed: Some(&removed),
        reserved: Some(&reserved.nodes),
        ..NodeSnapshot::new(ledger.nodes(), &tried.spec.pools)
    };
    if with_nodes {
        place_gang(&nodes, &tried.queued.gang).ok()
    } else {
        Some(GangPlacement::default())
    }
}
