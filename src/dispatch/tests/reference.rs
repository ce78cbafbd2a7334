//! The rules of `docs/scheduling.md`, written as plainly as possible. It tries every waiting gang in every cycle, and has
//! no classes, caches, parking or budgets. `World::cycle` holds the real scheduler to the same decisions.
//!
//! It shares with the real one what the rules leave to a heuristic or state as a formula: the placement of pods on nodes,
//! the choice among victims, a queue's share, and when a reservation yields.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{MakeRoom, Quantity};

use crate::backfill::BACKFILL_DEPTH;
use crate::head::{Head, QueuedGang};
use crate::ledger::{Booking, Ledger, Victim, loads_of};
use crate::model::{End, QueueId, Rank};
use crate::nodes::{GangPlacement, Loads, NodeSnapshot, place_gang};
use crate::order::{Order, Tier};
use crate::pending::PendingQueues;
use crate::preemption::{ClaimPlan, plan_claim};
use crate::quota::{Limit, Need, Policy};
use crate::reservations::{Kind, Plan, Reservation, ReservedResources};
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
    let gangs = pending.iter().filter_map(|(key, _)| pending.queued(key)).map(|queued| Waiting {
        queued: queued.clone(),
        is_admitted: false,
        tried_in: None,
        is_tried_as_first: false,
        is_planned_early: false,
        is_demoted: false,
        has_no_plan: false,
        has_searched_in_vain: false,
    });
    let mut reference = Reference { state, gangs: gangs.collect() };
    reference.try_preemptors();
    while let Some(gang) = reference.next() {
        reference.try_gang(gang);
    }
    reference.state
}

/// The order.
impl Reference<'_> {
    fn head(&self, gang: usize) -> Head {
        Head::new(self.state.ledger, self.gangs[gang].queued.clone())
    }

    fn queue(&self, gang: usize) -> QueueId {
        self.gangs[gang].queued.queue()
    }

    fn rank(&self, gang: usize) -> Rank<'_> {
        self.gangs[gang]
            .queued
            .rank(self.state.now, self.state.ledger.queues().tree().effective(self.queue(gang)).max_priority)
    }

    fn has_claim(&self, gang: usize) -> bool {
        self.state.has_claim(&self.gangs[gang].queued)
    }

    /// The gangs of a queue that are not admitted, best first.
    fn line(&self, queue: QueueId) -> Vec<usize> {
        let mut line = Vec::from_iter(
            (0..self.gangs.len()).filter(|gang| self.queue(*gang) == queue && !self.gangs[*gang].is_admitted),
        );
        line.sort_by(|a, b| self.rank(*b).cmp(&self.rank(*a)));
        line
    }

    /// Returns the gangs of a queue that may be tried, and the first gang among them.
    fn candidates(&self, queue: QueueId) -> (Vec<usize>, Option<usize>) {
        let (policy, mut candidates, mut first) =
            (self.state.ledger.queues().tree().effective(queue).policy, Vec::new(), None);
        for gang in self.line(queue) {
            if !self.has_claim(gang) {
                candidates.push(gang);
                first = first.or_else(|| (policy != Policy::BestEffort && self.may_reserve(gang)).then_some(gang));
            }
            if policy.is_strict() && (first.is_some() || self.has_claim(gang)) {
                break;
            }
        }
        (candidates, first)
    }

    fn may_reserve(&self, gang: usize) -> bool {
        let head = self.head(gang);
        head.pending().make_room != MakeRoom::Never
            && !self.gangs[gang].has_no_plan
            && (self.state.previous.get(&head.queued).is_some()
                || self.plan(&head, &ReservedResources::default(), true).is_some())
    }

    fn tier(&self, gang: usize, first: Option<usize>) -> Tier {
        let head = self.head(gang);
        let tier = Tier::of(
            self.state.ledger.queues(),
            self.queue(gang),
            head.entitled.iter().copied(),
            head.pending().returning,
        );
        match first == Some(gang) && self.state.is_overdue(&head.queued) {
            _ if self.gangs[gang].is_demoted => Tier::Ordinary,
            true => tier.max(Tier::Overdue),
            false => tier,
        }
    }

    fn order(&self, gang: usize, tier: Tier) -> (Order, Rank<'_>) {
        let (queues, since) = (self.state.ledger.queues(), self.state.reserved_since(&self.gangs[gang].queued));
        let rank = self.rank(gang);
        (
            Order::new(queues, self.queue(gang), tier, (rank.priority, rank.sort_key.since), since, |queue| {
                queues.share(queue, self.state.now)
            }),
            self.rank(gang),
        )
    }

    /// The best gang that has not been tried in its present tier. A queue's first gang is tried once as such.
    fn next(&self) -> Option<usize> {
        let mut untried = Vec::new();
        for queue in BTreeSet::from_iter((0..self.gangs.len()).map(|gang| self.queue(gang))) {
            let (candidates, first) = self.candidates(queue);
            for (gang, tier) in candidates.into_iter().map(|gang| (gang, self.tier(gang, first))) {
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
        let mut preemptors = Vec::from_iter((0..self.gangs.len()).filter(|gang| self.has_claim(*gang)));
        preemptors.sort_by(|a, b| self.order(*b, self.tier(*b, None)).cmp(&self.order(*a, self.tier(*a, None))));
        for gang in preemptors {
            let head = self.head(gang);
            if let Some(placement) = self.assign(&head) {
                self.admit(gang, placement);
            } else if let Some(claim) = self.find_victims(gang) {
                self.state.claim(&head, claim);
            } else {
                self.state.reservations.remove(&head.queued);
            }
        }
    }

    fn try_gang(&mut self, gang: usize) {
        let (head, (candidates, first)) = (self.head(gang), self.candidates(self.queue(gang)));
        let tier = self.tier(gang, first);
        match first.filter(|first| !self.gangs[*first].is_tried_as_first) {
            Some(first) if first == gang => {
                self.state.reservations.remove(&head.queued);
                self.gangs[first].is_planned_early = false;
            }
            Some(first) if self.rank(first) > self.rank(gang) && !self.gangs[first].is_planned_early => {
                self.reserve(first, Kind::Provisional);
                self.gangs[first].is_planned_early = true;
            }
            _ => {}
        }

        let placement = self.assign(&head);
        let claim = if placement.is_none() { self.find_victims(gang) } else { None };
        let mut ahead =
            candidates.iter().take_while(|other| **other != gang).filter(|other| self.tier(**other, first) < tier);
        if (placement.is_some() || claim.is_some()) && ahead.any(|other| self.assign(&self.head(*other)).is_some()) {
            self.gangs[gang].is_demoted = true;
        } else if let Some(placement) = placement {
            self.admit(gang, placement);
        } else if let Some(claim) = claim {
            self.state.claim(&head, claim);
        } else {
            self.gangs[gang].tried_in = Some(tier);
            if first == Some(gang) {
                self.gangs[gang].is_tried_as_first = true;
                self.gangs[gang].has_no_plan = !self.reserve(gang, Kind::Backfill);
            }
        }
    }

    fn admit(&mut self, gang: usize, placement: GangPlacement) {
        self.state.admit(&self.head(gang), placement);
        self.gangs[gang].is_admitted = true;
    }

    /// The other gangs' reservations that bind a gang.
    fn binding<'s>(&'s self, head: &'s Head) -> impl Iterator<Item = &'s Reservation> {
        let binds =
            |other: &&Reservation| other.binds(self.state.ledger.queues().tree(), head.queued.queue(), &head.entitled);
        self.state.reservations.iter().filter(|other| other.gang.key != *head.key()).filter(binds)
    }

    fn assign(&self, head: &Head) -> Option<GangPlacement> {
        let (ledger, end) = (&*self.state.ledger, head.pending().run.map(|run| self.state.now + run));
        ledger.quotas().check_room(&head.key().namespace, &head.queued.gang).ok()?;
        let kept = sum(self.binding(head).filter(|other| !other.plan.is_passed_by(end)).map(|other| &other.plan.kept));
        let beside = |reserved: &ReservedResources| fit(ledger, head, reserved, &[], true);
        if let Some((claim, plan)) =
            self.state.reservations.get(&head.queued).and_then(|own| Some((own.claim()?, &own.plan)))
        {
            return beside(&sum([&kept, &claim.reserved_for_others]))
                .or_else(|| beside(&kept).filter(|_| plan.awaited.is_empty()));
        }
        // A guaranteed gang keeps off the nodes of overdue and guaranteed gangs if it can.
        let previous =
            self.state.previous.iter().filter(|other| other.kind == Kind::Backfill && other.gang.key != *head.key());
        let mut avoiding = kept.clone();
        avoiding.nodes.raise_to(
            &sum(previous.filter(|other| other.is_overdue || other.is_entitled).map(|other| &other.plan.total)).nodes,
        );
        let placement = beside(&kept)?;
        Some(beside(&avoiding).filter(|_| !head.entitled.is_empty()).unwrap_or(placement))
    }

    fn find_victims(&mut self, gang: usize) -> Option<ClaimPlan> {
        let head = self.head(gang);
        let has_failed_alike =
            self.gangs.iter().filter(|other| other.has_searched_in_vain).any(|Waiting { queued, .. }| {
                queued.demand.signature == head.queued.demand.signature
                    && queued.pending.sort_key.priority >= head.pending().sort_key.priority
            });
        if head.pending().make_room != MakeRoom::Preempt || (has_failed_alike && !head.pending().preempting) {
            return None;
        }
        let (all, held_up_since) = (
            Vec::from_iter(self.state.ledger.bookings().iter()),
            self.state.timers.held_up_since.get(head.key()).copied(),
        );
        let found =
            plan_claim(self.state.ledger, &head, &self.state.reservations, &all, (self.state.now, held_up_since));
        if let Err(none) = &found {
            self.state.record_failed_search(head.key(), none);
            self.gangs[gang].has_searched_in_vain = true;
        }
        found.ok()
    }

    /// Returns false if the gang can never fit.
    fn reserve(&mut self, gang: usize, kind: Kind) -> bool {
        let (head, alone) = (self.head(gang), ReservedResources::default());
        let is_alike =
            |other: &&Reservation| other.kind == kind && other.gang.gang.node_kind() == head.queued.gang.node_kind();
        let is_quota_only = match kind {
            Kind::Provisional => self.state.previous.get(&head.queued).is_some_and(|old| old.is_quota_only),
            _ => self.state.reservations.iter().filter(is_alike).count() >= BACKFILL_DEPTH,
        };
        let ahead = sum(self.binding(&head).map(|other| &other.plan.total));
        if let Some(plan) = self.plan(&head, &ahead, true).filter(|_| !is_quota_only) {
            self.state.reserve(&head, kind, plan, Some(&ahead), false);
        } else if let Some(plan) =
            self.plan(&head, &alone, false).filter(|_| is_quota_only || self.plan(&head, &alone, true).is_some())
        {
            self.state.reserve(&head, kind, plan, None, is_quota_only);
        } else {
            return false;
        }
        true
    }

    /// Waits for wrappers in the order of their ends: first for each limit, and then for nodes.
    fn plan(&self, head: &Head, ahead: &ReservedResources, with_nodes: bool) -> Option<Plan> {
        let ledger = &*self.state.ledger;
        let mut ending = Vec::from_iter(ledger.bookings().iter().filter(|booking| booking.end() != End::Never));
        ending.sort_by_key(|booking| (booking.end(), booking.summary.admitted, &booking.key));
        let mut gone: Vec<&Booking> = Vec::new();
        let is_new = |gone: &[&Booking], booking: &Booking| gone.iter().all(|other| other.key != booking.key);
        for need in &head.needs {
            while !need.is_met(ahead.of(&need.limit), freed(ledger, need, &gone)) {
                let is_charged = |booking: &Booking| match &need.limit {
                    Limit::Max(queue, _) | Limit::MaxRunning(queue) => booking.path.contains(*queue),
                    Limit::Quota(quota) => booking.key.namespace == quota.namespace,
                };
                gone.push(ending.iter().find(|booking| is_charged(booking) && is_new(&gone, booking))?);
            }
        }
        let last = |gone: &[&Booking]| gone.iter().map(|booking| booking.end()).max().unwrap_or(End::Now);
        if let (End::By(_), true) = (last(&gone), with_nodes) {
            gone.extend(Vec::from_iter(
                ending.iter().filter(|booking| booking.end() <= last(&gone) && is_new(&gone, booking)).take(64),
            ));
        }
        while fit(ledger, head, ahead, &gone, with_nodes).is_none() {
            gone.push(ending.iter().find(|booking| is_new(&gone, booking))?);
        }
        let last = last(&gone);
        for index in (0..gone.len()).rev().filter(|_| last == End::Unknown) {
            let fewer = [&gone[..index], &gone[index + 1..]].concat();
            gone = if fit(ledger, head, ahead, &fewer, with_nodes).is_some() { fewer } else { gone };
        }
        let nodes = fit(ledger, head, ahead, &gone, with_nodes)?.loads;
        gone.retain(|booking| {
            head.needs.iter().any(|need| !freed(ledger, need, &[booking]).is_zero())
                || booking.on_nodes.iter().any(|(node, _)| nodes.contains(*node))
        });
        let total = ReservedResources {
            limits: head.needs.iter().map(|need| (need.limit.clone(), need.asked)).collect(),
            nodes,
        };
        let awaited = Vec::from_iter(gone.into_iter().map(Victim::whole));
        let plan = Plan::new(ledger, total, &awaited, &loads_of(&awaited, ledger.nodes()), ahead);
        Some(Plan { start: if let End::By(time) = last { Some(time) } else { None }, ..plan })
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

/// Where a gang would run beside what is reserved, if these bookings were gone.
fn fit(
    ledger: &Ledger,
    head: &Head,
    reserved: &ReservedResources,
    gone: &[&Booking],
    with_nodes: bool,
) -> Option<GangPlacement> {
    head.needs.iter().all(|need| need.is_met(reserved.of(&need.limit), freed(ledger, need, gone))).then_some(())?;
    let mut removed = Loads::default();
    for (node, pod) in gone.iter().flat_map(|booking| &booking.on_nodes) {
        removed.add(pod, &ledger.nodes().request(pod.requests()), [(*node, 1)].into_iter());
    }
    let nodes = NodeSnapshot {
        removed: Some(&removed),
        reserved: Some(&reserved.nodes),
        ..NodeSnapshot::new(ledger.nodes(), &head.spec.pools)
    };
    if with_nodes { place_gang(&nodes, &head.queued.gang).ok() } else { Some(GangPlacement::default()) }
}
