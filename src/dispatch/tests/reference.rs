//! The rules of `docs/reference/scheduling.md`, written as plainly as possible. It tries every waiting gang in every cycle, and has
//! no classes, caches, parking or budgets. `World::cycle` holds the real scheduler to the same decisions.
//!
//! It shares with the real one what the rules leave to a heuristic or state as a formula: the placement of pods on nodes,
//! the choice among victims and the room of several preemptors, a queue's share, when a reservation yields, and how long a large gang's plan stands.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{MakeRoom, Quantity};

use crate::backfill::{BACKFILL_DEPTH, standing_plan};
use crate::ledger::{Booking, Ledger, Victim, loads_of};
use crate::model::{End, QueueId, Rank};
use crate::nodes::{GangPlacement, NodeSnapshot, ShortGroup, place_gang};
use crate::order::{Order, Tier};
use crate::pending::PendingQueues;
use crate::preemption::{ClaimPlan, plan_claim, room_for_other_claims};
use crate::queued_gang::{QueuedGang, TriedGang};
use crate::quota::{Limit, Need, Policy};
use crate::reservations::{Kind, Plan, PlanBasis, Reservation, ReservedResources};
use crate::scheduler::CycleState;

/// A waiting gang, and what has happened to it in this cycle.
struct Waiting {
    queued: Arc<QueuedGang>,
    is_admitted: bool,
    tried_in: Option<Tier>,
    is_tried_as_first: bool,
    is_planned_early: bool,
    is_demoted: bool,
    has_no_plan: bool,
    has_searched_in_vain: bool,
}

struct Reference<'a> {
    state: CycleState<'a>,
    gangs: Vec<Waiting>,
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
            is_demoted: false,
            has_no_plan: false,
            has_searched_in_vain: false,
        });
    let mut reference = Reference {
        state,
        gangs: gangs.collect(),
    };
    reference.try_preemptors();
    while let Some(gang) = reference.next() {
        reference.try_gang(gang);
    }
    reference.state
}

/// The order.
impl Reference<'_> {
    fn tried(&self, gang: usize) -> TriedGang {
        TriedGang::new(self.state.ledger, self.gangs[gang].queued.clone())
    }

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
        let tried = self.tried(gang);
        tried.pending().make_room != MakeRoom::Never
            && !self.gangs[gang].has_no_plan
            && (self.state.previous.get(&tried.queued).is_some()
                || could_ever_fit(self.state.ledger, &tried))
    }

    fn tier(&self, gang: usize, first: Option<usize>) -> Tier {
        let tried = self.tried(gang);
        let tier = Tier::of(
            self.state.ledger.queues(),
            self.queue(gang),
            tried.entitled.iter().copied(),
            tried.pending().returning,
        );
        match first == Some(gang) && self.state.is_overdue(&tried.queued) {
            _ if self.gangs[gang].is_demoted => Tier::Ordinary,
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
                (rank.priority, rank.sort_key.since),
                since,
                |queue| queues.share(queue, self.state.now),
            ),
            self.rank(gang),
        )
    }

    /// The best gang that has not been tried in its present tier. A queue's first gang is tried once as such.
    fn next(&self) -> Option<usize> {
        let mut untried = Vec::new();
        for queue in BTreeSet::from_iter((0..self.gangs.len()).map(|gang| self.queue(gang))) {
            let (candidates, first) = self.candidates(queue);
            for (gang, tier) in candidates
                .into_iter()
                .map(|gang| (gang, self.tier(gang, first)))
            {
                let is_tried = if first == Some(gang) {
                    self.gangs[gang].is_tried_as_first
                } else {
                    self.gangs[gang].tried_in == Some(tier)
                };
                untried.extend((!is_tried).then(|| (self.order(gang, tier), gang)));
            }
        }
        untried.into_iter().max().map(|(_, gang)| gang)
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
            let tried = self.tried(gang);
            if let Some(placement) = self.assign(&tried) {
                self.admit(gang, placement);
            } else if let Some(claim) = self.find_victims(gang) {
                self.state.claim(&tried, claim);
            } else {
                self.state.reservations.remove(&tried.queued);
            }
        }
    }

    fn try_gang(&mut self, gang: usize) {
        let (tried, (candidates, first)) = (self.tried(gang), self.candidates(self.queue(gang)));
        let tier = self.tier(gang, first);
        match first.filter(|first| !self.gangs[*first].is_tried_as_first) {
            Some(first) if first == gang => {
                self.state.reservations.remove(&tried.queued);
                self.gangs[first].is_planned_early = false;
            }
            Some(first)
                if self.rank(first) > self.rank(gang) && !self.gangs[first].is_planned_early =>
            {
                self.reserve(first, Kind::Provisional);
                self.gangs[first].is_planned_early = true;
            }
            _ => {}
        }

        let placement = self.assign(&tried);
        let claim = if placement.is_none() {
            self.find_victims(gang)
        } else {
            None
        };
        let mut ahead = candidates
            .iter()
            .take_while(|other| **other != gang)
            .filter(|other| self.tier(**other, first) < tier);
        let goes_first = |other: &usize| {
            let Waiting {
                queued, is_demoted, ..
            } = &self.gangs[*other];
            (*is_demoted && queued.demand.signature == tried.queued.demand.signature)
                || self.assign(&self.tried(*other)).is_some()
        };
        if (placement.is_some() || claim.is_some()) && ahead.any(goes_first) {
            self.gangs[gang].is_demoted = true;
        } else if let Some(placement) = placement {
            self.admit(gang, placement);
        } else if let Some(claim) = claim {
            self.state.claim(&tried, claim);
        } else {
            self.gangs[gang].tried_in = Some(tier);
            if first == Some(gang) {
                self.gangs[gang].is_tried_as_first = true;
                self.gangs[gang].has_no_plan = !self.reserve(gang, Kind::Backfill);
            }
        }
    }

    fn admit(&mut self, gang: usize, placement: GangPlacement) {
        self.state.admit(&self.tried(gang), placement);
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
            .and_then(|own| Some((own.claim()?, &own.plan)));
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

    fn find_victims(&mut self, gang: usize) -> Option<ClaimPlan> {
        let tried = self.tried(gang);
        let has_failed_alike = self
            .gangs
            .iter()
            .filter(|other| other.has_searched_in_vain)
            .any(|Waiting { queued, .. }| {
                queued.demand.signature == tried.queued.demand.signature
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
            self.gangs[gang].has_searched_in_vain = true;
        }
        found.ok()
    }

    /// Returns false if the gang can never fit.
    fn reserve(&mut self, gang: usize, kind: Kind) -> bool {
        let (tried, alone) = (self.tried(gang), ReservedResources::default());
        let is_alike = |other: &&Reservation| {
            other.kind == kind && other.gang.gang.node_kind() == tried.queued.gang.node_kind()
        };
        let is_quota_only = match kind {
            Kind::Provisional => self
                .state
                .previous
                .get(&tried.queued)
                .is_some_and(|old| old.is_quota_only),
            _ => self.state.reservations.iter().filter(is_alike).count() >= BACKFILL_DEPTH,
        };
        let ahead = sum(self.binding(&tried).map(|other| &other.plan.total));
        let standing = self
            .state
            .previous
            .get(&tried.queued)
            .and_then(|old| standing_plan(self.state.ledger, &tried, old, &ahead));
        let fresh = || {
            Some((
                self.plan(&tried, &ahead, true)?,
                PlanBasis::new(self.state.ledger, ahead.clone()),
            ))
        };
        if let Some((plan, basis)) = standing.or_else(fresh).filter(|_| !is_quota_only) {
            self.state.reserve(&tried, kind, plan, Some(basis), false);
        } else if let Some(plan) = self
            .plan(&tried, &alone, false)
            .filter(|_| is_quota_only || self.plan(&tried, &alone, true).is_some())
        {
            self.state.reserve(&tried, kind, plan, None, is_quota_only);
        } else {
            return false;
        }
        true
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
                    Limit::Max(queue, _) | Limit::MaxRunning(queue) => {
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
            tried
                .needs
                .iter()
                .any(|need| !freed(ledger, need, &[booking]).is_zero())
                || booking
                    .on_nodes
                    .iter()
                    .any(|(node, _)| nodes.contains(*node))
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

fn freed(ledger: &Ledger, need: &Need, gone: &[&Booking]) -> Quantity {
    gone.iter()
        .map(|booking| Victim::whole(booking).frees(&need.limit, ledger.quotas()))
        .fold(Quantity::ZERO, Quantity::plus)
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
