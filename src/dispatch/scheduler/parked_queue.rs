//! Lets a cycle pass over a whole queue in which nothing has changed.
//!
//! With many queues, most are beyond `BACKFILL_DEPTH`, and a visit only makes the same quota-only reservation again.
//! Such a queue is parked with that reservation, and with a short list of the gangs that are nearest to starting or to
//! finding victims. A later cycle checks only that list against the nodes, and visits the queue if one of them may move.

use std::cell::Cell;
use std::sync::Arc;

use muster_api::Time;
use smallvec::SmallVec;

use super::context::Context;
use super::fit_cache::ReservationSet;
use super::state::CycleState;
use super::unlent_room::{Amounts, LentResources, Rooms};
use super::victim_room::{Missing, OwnVictims};
use super::wanted_flavors::WantedFlavors;
use crate::model::{QueueId, SortKey};
use crate::order::{Order, Place, Tier};
use crate::pending::{
    ClassSet, Member, NO_RUN_FITS, PendingQueue, UNLIMITED_RUN, is_queue_due_for_retry,
};
use crate::queued_gang::{Demand, PodSignature, QueuedGang};
use crate::quota::QueueTree;
use crate::reservations::{Reservation, ReservedLimits};
use crate::standing::{Access, Standing};

/// The gangs of one class that only the nodes keep from starting in one variant, or from preempting there.
#[derive(Clone, Debug)]
pub struct Contender {
    pub tier: Tier,
    /// The tier when no guarantee covers it. An overdue first gang is a contender by itself.
    pub lowest_tier: Tier,
    /// The variant's entry in `Standing::variants`.
    pub alone: (Tier, Access),
    /// Its own class, and those whose gangs can move only if it can.
    pub classes: ClassSet,
    /// Of its own class.
    pub demand: Arc<Demand>,
    pub variant: usize,
    pub pods: SmallVec<[(PodSignature, u32); 1]>,
    /// The shortest run, in milliseconds, of those that may start.
    pub run: Option<i64>,
    /// The highest priority of those that may search for victims.
    pub priority: Option<i32>,
    /// For that priority. Worked out when first needed.
    pub missing: Option<Missing>,
}

/// The gangs of a contender that may move now. The two bounds are as in `Bounds`.
struct Movers {
    classes: ClassSet,
    longest_run: i64,
    preempts_above: i64,
}

impl Movers {
    fn include(&self, member: &Member) -> bool {
        self.classes.contains(member.class)
            && (member.run <= self.longest_run || i64::from(member.priority) > self.preempts_above)
    }
}

/// The greater turn of a queue comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub tier: Tier,
    place: Place,
}

/// What a queue's visit was based on.
#[derive(Clone, Copy, Debug)]
pub struct VisitStamp {
    pub event_clock: u64,
    pub entitlement_version: u64,
    pub queue_version: u64,
}

#[derive(Clone, Debug)]
pub struct ParkedQueue {
    pub id: QueueId,
    pub stamp: VisitStamp,
    /// Until this time the same gang is first, and does not become overdue.
    pub until: Time,
    pub first: Arc<QueuedGang>,
    /// Copies from `first` and its queue, which every cycle reads.
    pub sort_key: SortKey,
    pub is_first_returning: bool,
    pub priority_cap: Option<i32>,
    pub node_kind: u64,
    pub backfill_depth: usize,
    pub limits: ReservedLimits,
    pub reserved_since: Option<Time>,
    /// The highest tier of any contender, or of the first gang.
    pub top_tier: Tier,
    pub first_tier: Tier,
    /// Of the variant that `reservation` is for.
    pub first_access: Access,
    /// As `Contender::lowest_tier`.
    pub first_lowest_tier: Tier,

    /// `None` under BestEffort.
    pub reservation: Option<Arc<Reservation>>,
    /// When the reservation outlasts the patience, unless it has.
    pub overdue_at: Option<Time>,
    pub contenders: SmallVec<[Contender; 8]>,
    pub lowest_priority: Option<i32>,
    pub victims: OwnVictims,
    /// With what each contender asks of them.
    pub lent: Option<(Box<LentResources>, Vec<Amounts>)>,
    /// The value of `Nodes::pod_moves` that `Contender::missing` holds for.
    pub pod_moves: u64,
}

impl ParkedQueue {
    /// Brings the tiers up to date. Returns whether the queue's gangs, its limits and their usage are as they were, and
    /// its reservation would be the same. It is always false if the first gang's namespace has a ResourceQuota, because
    /// that gang's plan then depends on pods of other queues.
    pub fn refresh(&mut self, state: &CycleState, queue_version: u64) -> bool {
        let (ledger, queues) = (&*state.ledger, state.ledger.queues());
        let is_unchanged = queue_version == self.stamp.queue_version
            && state.now <= self.until
            && !is_queue_due_for_retry(ledger, self.id, self.stamp.event_clock)
            && !ledger.quotas().exist_in(&self.first.key.namespace);
        let version = queues.entitlement_version(self.id);
        if is_unchanged && version != self.stamp.entitlement_version {
            let is_shared = self.is_reservation_shared(queues.tree());
            if let Some(own) = &mut self.reservation {
                let Demand { path, request, .. } = &*own.gang.demand;
                let is_entitled = queues.entitled(path, request).next().is_some();
                if is_entitled != own.is_entitled {
                    // It may give way to other queues' gangs once no guarantee covers its own.
                    if is_shared {
                        return false;
                    }
                    Arc::make_mut(own).is_entitled = is_entitled;
                }
                let standing = Standing::of(queues, &self.first.demand);
                self.first_tier = standing.tier.max(self.first_lowest_tier);
                let reserved = self.first.demand.variant_like(&own.gang.demand);
                self.first_access =
                    reserved.map_or(Access::Closed, |index| standing.variants[index].1);
            }
            for alike in self
                .contenders
                .chunk_by_mut(|a, b| Arc::ptr_eq(&a.demand, &b.demand))
            {
                let standing = Standing::of(queues, &alike[0].demand);
                for contender in alike {
                    contender.tier = standing.tier.max(contender.lowest_tier);
                    contender.alone = standing.variants[contender.variant];
                }
            }
            self.top_tier = self
                .contenders
                .iter()
                .map(|contender| contender.tier)
                .fold(self.first_tier, Tier::max);
            self.stamp.entitlement_version = version;
        }
        is_unchanged
    }

    /// Whether the first gang may still reserve in the same flavor.
    pub fn keeps_flavor(&self, wanted: &WantedFlavors) -> bool {
        self.reservation
            .iter()
            .all(|own| wanted.allow_in(self.first_tier, || &own.gang.demand, self.first_access))
    }

    /// Whether work of other queues counts against a reserved limit, leaving additional queues aside.
    pub fn is_reservation_shared(&self, tree: &QueueTree) -> bool {
        match self.limits {
            ReservedLimits::None => false,
            ReservedLimits::OwnQueue => tree.has_children(self.id),
            ReservedLimits::Shared => true,
        }
    }

    /// Makes the first gang's reservation again.
    pub fn reserve(&self, state: &mut CycleState) {
        if let Some(own) = &self.reservation {
            state.reservations.push(self.id, own.clone(), self.limits);
        }
        self.overdue_at
            .into_iter()
            .for_each(|time| state.cycle_at(time));
    }

    /// The best turn that any gang of the queue could have in `tier`.
    pub fn turn_of_first(&self, state: &CycleState, tier: Tier) -> Turn {
        let priority = if self.is_first_returning {
            f64::INFINITY
        } else {
            self.sort_key.priority_at(state.now, self.priority_cap)
        };
        let place = Place::new(priority, self.sort_key.turn_or_since());
        Turn { tier, place }
    }

    pub fn order(&self, state: &CycleState, Turn { tier, place }: Turn) -> Order {
        let queues = state.ledger.queues();
        Order::new(queues, self.id, tier, place, self.reserved_since, |queue| {
            queues.cached_share(queue)
        })
    }

    /// The highest tier, up to `top`, in which a gang may be able to start or to preempt.
    pub fn highest_that_may_move(&mut self, context: &mut Context, top: Tier) -> Option<Tier> {
        let highest = Cell::new(None);
        let is_higher = |tier| tier <= top && Some(tier) > highest.get();
        self.find_movers(context, is_higher, |tier, _| highest.set(Some(tier)));
        highest.get()
    }

    /// The same, with the place of the best such gang.
    pub fn next_move(
        &mut self,
        queue: &PendingQueue,
        context: &mut Context,
        top: Tier,
    ) -> Option<Turn> {
        let (highest, mut all) = (Cell::new(Tier::Ordinary), SmallVec::<[Movers; 8]>::new());
        let is_as_high = |tier| (highest.get()..=top).contains(&tier);
        self.find_movers(context, is_as_high, |tier, movers| {
            if highest.replace(tier) < tier {
                all.clear();
            }
            all.push(movers);
        });
        let may_move = |member: &Member| all.iter().any(|movers| movers.include(member));
        Some(Turn {
            tier: highest.get(),
            place: (!all.is_empty()).then(|| queue.best_place(may_move, context.state.now))??,
        })
    }

    /// Passes on each contender that may move, with the tier of its turn.
    fn find_movers(
        &mut self,
        context: &mut Context,
        is_included: impl Fn(Tier) -> bool,
        mut found: impl FnMut(Tier, Movers),
    ) {
        let Context {
            state,
            fit_cache,
            unlent_room,
            victim_room,
            searches,
            wanted,
            ..
        } = context;
        if victim_room.has_grown(state, &self.victims, self.pod_moves) {
            self.pod_moves = state.ledger.nodes().pod_moves();
            self.contenders
                .iter_mut()
                .for_each(|contender| contender.missing = None);
        }
        let has_budget = searches.has_budget();
        let mut known = SmallVec::<[(Tier, ReservationSet, Rooms); 3]>::new();
        for (index, contender) in self.contenders.iter_mut().enumerate() {
            let Contender {
                tier: turn,
                alone: (tier, access),
                classes,
                ref demand,
                variant,
                run,
                priority,
                ref pods,
                ref mut missing,
                ..
            } = *contender;
            let is_open = wanted.allow_in(turn, || &demand.variants()[variant], access);
            let turn = if is_open { turn } else { Tier::Ordinary };
            if !is_included(turn) {
                continue;
            }
            let at = known.iter().position(|(other, ..)| *other == tier);
            let at = at.unwrap_or_else(|| {
                let binding = fit_cache.binding_for_other_queue(state, self.id, tier);
                let lent = self.lent.as_ref();
                let rooms = lent.map(|(lent, _)| unlent_room.rooms(state, lent, binding));
                known.push((tier, binding, rooms.unwrap_or_default()));
                known.len() - 1
            });
            let (binding, rooms) = (known[at].1, &known[at].2);
            let lent = self
                .lent
                .as_ref()
                .map(|(lent, asked)| (lent, &asked[index]));
            let longest_run = run.and_then(|run| {
                let by_lending = lent.map_or(UNLIMITED_RUN, |(_, asked)| rooms.longest_run(asked));
                (run <= by_lending).then_some(())?;
                Some(by_lending.min(fit_cache.longest_run(pods, binding))).filter(|it| run <= *it)
            });
            let preempts_above = priority.filter(|_| has_budget).and_then(|priority| {
                let depth = tier.guarantee_depth();
                if depth > 0 && searches.may_reclaim(state.ledger, self.id, depth) {
                    return Some(i64::MIN);
                }
                let lowest = self.lowest_priority.filter(|lowest| *lowest < priority)?;
                // Other pods may have taken the room since it was counted, so a yes is checked afresh.
                let may_suffice = lent
                    .is_none_or(|(lent, asked)| rooms.may_suffice(asked, lent, priority))
                    && missing
                        .as_ref()
                        .is_none_or(|old| victim_room.may_suffice(state, pods, old, binding))
                    && {
                        let fresh = victim_room.missing(state, &self.victims, pods, priority);
                        victim_room.may_suffice(state, pods, missing.insert(fresh), binding)
                    };
                may_suffice.then_some(lowest.into())
            });
            if longest_run.is_some() || preempts_above.is_some() {
                let movers = Movers {
                    classes,
                    longest_run: longest_run.unwrap_or(NO_RUN_FITS),
                    preempts_above: preempts_above.unwrap_or(i64::MAX),
                };
                found(turn, movers);
            }
        }
    }
}
