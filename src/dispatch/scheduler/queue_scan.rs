//! Goes through one queue's gangs during a cycle, and finds the next that is worth trying.
//!
//! The scan passes over the queue once for each tier that occurs in it, from the highest down. A gang is worth trying if
//! it may start, may preempt, is due for the queue's reservation, or has to be told why it waits. Once a gang is not
//! worth trying it stays so for the rest of the cycle, which is what makes skipping it safe.
//!
//! A gang with several variants is met in the pass of its own tier, and again in the last pass.

use std::ops::Range;

use muster_api::MakeRoom;
use rustc_hash::{FxHashMap, FxHashSet};

use super::class_bounds::{Bounds, ClassBounds};
use super::context::Context;
use super::eventual_fit::EventualFit;
use super::parked_queue::VisitStamp;
use super::state::CycleState;

use crate::model::{EventLog, QueueId};
use crate::order::Tier;
use crate::pending::{EquivalenceClass, Member, NO_RUN_FITS, PendingQueue, Unschedulable};
use crate::queued_gang::TriedGang;
use crate::quota::Policy;
use crate::standing::{Variants, in_order};

/// What has happened to a gang in this cycle.
#[derive(Clone, Copy, Default)]
struct Progress {
    /// The lowest tier in which it has been tried.
    tried_in: Option<Tier>,
    /// It has lost its tier to a gang ahead of it that can start, or can never use the flavors that are open to it.
    demoted_to: Option<Tier>,
    /// It is admitted, or has a claim.
    is_done: bool,
}

/// The gang that gets the queue's reservation if it cannot start.
#[derive(Clone, Copy)]
pub struct FirstGang {
    pub index: usize,
    pub is_tried: bool,
    /// A provisional reservation has been planned for it.
    pub is_planned_early: bool,
    is_overdue: bool,
}

pub struct QueueScan<'a> {
    pub id: QueueId,
    queue: &'a mut PendingQueue,
    policy: Policy,
    pub stamp: VisitStamp,
    bounds: ClassBounds,
    /// By class.
    could_ever_fit: FxHashMap<usize, bool>,
    progress: FxHashMap<usize, Progress>,
    has_met_limits: bool,
    has_demoted: bool,
    first: Option<FirstGang>,
    /// For the second turn of the first gang: its bounds from before it had its reservation, which does not bind itself.
    bounds_of_first: Vec<Bounds>,
    /// The gangs before this index are done.
    start: usize,
    /// Under Strict, the gangs from this index on are behind a waiting one, and are not tried.
    end: usize,
    /// The tier of the present pass, or `None` after the last, and how far that pass has come.
    tier: Option<Tier>,
    cursor: usize,
}

impl<'a> QueueScan<'a> {
    /// `highest_tier` leaves out the tiers whose turn has passed while the queue was parked.
    pub fn new(
        id: QueueId,
        queue: &'a mut PendingQueue,
        highest_tier: Option<Tier>,
        context: &mut Context,
    ) -> Self {
        let (ledger, spec) = (
            &*context.state.ledger,
            context.state.ledger.queues().tree().effective(id),
        );
        queue.sort(context.state.now, spec.max_priority);
        let entitlement_version = ledger.queues().entitlement_version(id);
        let mut scan = Self {
            id,
            policy: spec.policy,
            stamp: VisitStamp {
                event_clock: context.state.began_at,
                entitlement_version,
                queue_version: queue.version(),
            },
            bounds: ClassBounds::new(id, queue, highest_tier.is_some(), context),
            could_ever_fit: FxHashMap::default(),
            progress: FxHashMap::default(),
            has_met_limits: false,
            has_demoted: false,
            first: None,
            bounds_of_first: Vec::new(),
            start: 0,
            end: queue.members().len(),
            tier: None,
            cursor: 0,
            queue,
        };
        scan.choose_first_from(0, context);
        scan.begin_pass(
            |tier| highest_tier.is_none_or(|highest| tier <= highest),
            context,
        );
        scan
    }

    pub fn queue(&self) -> &PendingQueue {
        self.queue
    }

    pub fn member(&self, index: usize) -> &Member {
        &self.queue.members()[index]
    }

    pub fn class_mut(&mut self, index: usize) -> &mut EquivalenceClass {
        self.queue.class_mut(self.member(index).class)
    }

    pub fn first_gang(&self) -> Option<FirstGang> {
        self.first
    }

    fn is_first(&self, index: usize) -> bool {
        self.first.is_some_and(|first| first.index == index)
    }

    fn progress(&self, index: usize) -> Progress {
        self.progress.get(&index).copied().unwrap_or_default()
    }

    pub fn is_demoted(&self, index: usize) -> bool {
        self.has_demoted && self.progress(index).demoted_to.is_some()
    }

    /// A gang whose record says Preempting can have had its claim since the cycle began.
    fn is_done(&self, index: usize, state: &CycleState) -> bool {
        let member = self.member(index);
        self.progress(index).is_done || (member.preempting && state.has_claim(&member.queued))
    }

    /// A gang that had the reservation in the last cycle is not checked again here, since its plan will show the same.
    fn may_reserve(&mut self, index: usize, state: &CycleState, fit: &mut EventualFit) -> bool {
        let Member { queued, class, .. } = self.member(index).clone();
        let never_fits = self.queue.classes()[class].never_fits(state.ledger.events());
        let check = || {
            let mut variants =
                (0..queued.demand.variants().len()).map(|index| queued.variant(index));
            !never_fits
                && variants.any(|variant| {
                    fit.could_ever_fit(state.ledger, &TriedGang::new(state.ledger, variant))
                })
        };
        self.queue.classes()[class].make_room != MakeRoom::Never
            && (state.previous.get(&queued).is_some()
                || *self.could_ever_fit.entry(class).or_insert_with(check))
    }

    /// Makes the first gang from this index on that may have the reservation the queue's first gang.
    pub fn choose_first_from(&mut self, from: usize, context: &mut Context) {
        let (state, fit) = (&context.state, &mut context.eventual_fit);
        let (policy, count) = (self.policy, self.queue.members().len());
        let is_strict = policy.is_strict();
        let has_claim =
            |scan: &Self, index| is_strict && state.has_claim(&scan.member(index).queued);
        // Otherwise the gangs of a class are alike here, so one that may not reserve speaks for all.
        let looks_at_each = is_strict || state.previous.of_queue(self.id).next().is_some();
        let (mut refused, mut found) = (FxHashSet::default(), None);
        for index in (from..count).take_while(|_| policy != Policy::BestEffort) {
            let class = self.member(index).class;
            if has_claim(self, index) {
                found = Some(index);
            } else if (looks_at_each || !refused.contains(&class)) && !self.is_done(index, state) {
                found = Some(index).filter(|_| self.may_reserve(index, state, fit));
                refused.insert(class);
            }
            if found.is_some() || (!looks_at_each && refused.len() == self.queue.classes().len()) {
                break;
            }
        }
        self.first = found
            .filter(|index| !has_claim(self, *index))
            .map(|index| FirstGang {
                index,
                // A queue that was parked until now may have made its reservation already.
                is_tried: state.reservations.get(&self.member(index).queued).is_some(),
                is_planned_early: false,
                is_overdue: state.is_overdue(&self.member(index).queued),
            });
        self.bounds_of_first.clear();
        if self.first.is_some_and(|first| first.is_tried) {
            self.keep_bounds_of_first(context);
        }
        if is_strict {
            self.end = found.map_or(count, |index| index + 1);
            self.begin_pass(|_| true, context);
        }
    }

    pub fn tier_of(&mut self, index: usize, context: &Context) -> Tier {
        if let Some(tier) = self
            .has_demoted
            .then(|| self.progress(index).demoted_to)
            .flatten()
        {
            return tier;
        }
        let is_overdue = self
            .first
            .is_some_and(|first| first.index == index && first.is_overdue);
        self.bounds
            .tier(self.member(index).class, self.queue, context)
            .max(if is_overdue {
                Tier::Overdue
            } else {
                Tier::Ordinary
            })
    }

    /// Begins the pass for the highest tier that occurs in the queue and is still to come.
    fn begin_pass(&mut self, is_to_come: impl Fn(Tier) -> bool, context: &Context) {
        self.bounds.follow(context);
        let ids = Vec::from_iter(self.queue.classes().iter().map(|(id, _)| id));
        let tiers = ids
            .into_iter()
            .map(|id| self.bounds.tier(id, self.queue, context))
            .chain([Tier::Ordinary]);
        (self.tier, self.cursor) = (tiers.filter(|tier| is_to_come(*tier)).max(), self.start);
    }

    /// Must be called before the first gang is given a reservation with nodes.
    pub fn keep_bounds_of_first(&mut self, context: &mut Context) {
        let class = self.first.map(|first| self.member(first.index).class);
        let Some(class) = class.filter(|class| self.queue.classes()[*class].has_choice()) else {
            return;
        };
        self.bounds.follow(context);
        let variants = 0..self.queue.classes()[class].variants.len();
        self.bounds_of_first = variants
            .map(|variant| self.bounds.get((class, variant), self.queue, context))
            .collect();
    }

    /// The first gang, if it has had its turn as such and gets a second one.
    fn holder(&self) -> Option<usize> {
        let first = self
            .first
            .filter(|first| first.is_tried && !self.bounds_of_first.is_empty());
        Some(first?.index)
    }

    /// The bounds of one of a gang's variants.
    pub fn bounds(&mut self, index: usize, variant: usize, context: &mut Context) -> Bounds {
        self.bounds.follow(context);
        self.known_bounds(index, variant, context)
    }

    fn known_bounds(&mut self, index: usize, variant: usize, context: &mut Context) -> Bounds {
        let at = (self.member(index).class, variant);
        if self.holder() != Some(index) {
            return self.bounds.get(at, self.queue, context);
        }
        let (queued, earlier) = (
            self.member(index).queued.clone(),
            self.bounds_of_first[variant],
        );
        self.bounds_of_first[variant] =
            self.bounds
                .tighten(earlier, at, Some(&queued.key), self.queue, context);
        self.bounds_of_first[variant]
    }

    /// The variants that a gang may use in a turn of this tier, in the order in which they are tried.
    pub fn open_variants(&mut self, index: usize, tier: Tier, context: &Context) -> Variants {
        let id = self.member(index).class;
        self.bounds.follow(context);
        self.bounds.tier(id, self.queue, context);
        let class = &self.queue.classes()[id];
        let mut open = in_order(context.state.ledger.queues(), &class.demand);
        open.retain(|index| {
            let variant = &class.variants[*index];
            context
                .wanted
                .allow_in(tier, || &variant.demand, variant.access)
        });
        open
    }

    /// Whether the gangs of a class have a turn in this tier.
    fn has_turn(&mut self, class: usize, tier: Tier, context: &Context) -> bool {
        self.bounds.tier(class, self.queue, context) == tier
            || (tier == Tier::Ordinary && self.queue.classes()[class].has_choice())
    }

    fn has_worthwhile_class(&mut self, tier: Tier, context: &mut Context) -> bool {
        (0..self.bounds.id_limit()).any(|id| {
            self.queue.classes().contains(id) && self.has_turn(id, tier, context) && {
                let class = &self.queue.classes()[id];
                class.wants_message()
                    || class.preemptors > 0
                    || (0..class.variants.len()).any(|variant| {
                        let bounds = self.bounds.get((id, variant), self.queue, context);
                        bounds.is_open_in(tier) && bounds.allows_any_of(&self.queue.classes()[id])
                    })
            }
        })
    }

    fn find_in(&mut self, range: Range<usize>, tier: Tier, context: &mut Context) -> Option<usize> {
        let holder = self.holder().filter(|_| tier == Tier::Ordinary);
        let first = self
            .first
            .map(|first| first.index)
            .filter(|first| holder != Some(*first));
        // The first gang to be tried from behind the queue's first gang makes that one's provisional reservation.
        let plans_for = self
            .first
            .filter(|first| !first.is_tried && !first.is_planned_early)
            .map(|first| first.index);
        let looks_at_each =
            self.has_demoted || plans_for.is_some_and(|first| first + 1 < range.end);
        for index in range.clone() {
            if index - range.start == self.bounds.id_limit()
                && !looks_at_each
                && holder.is_none_or(|holder| holder < index)
                && !self.has_worthwhile_class(tier, context)
            {
                return None;
            }
            let class = self.member(index).class;
            let has_turn = if self.is_demoted(index) {
                tier == Tier::Ordinary
            } else {
                self.has_turn(class, tier, context)
            };
            if !has_turn || Some(index) == first {
                continue;
            }
            let may_move = (0..self.queue.classes()[class].variants.len()).any(|variant| {
                let (bounds, member) = (
                    self.known_bounds(index, variant, context),
                    self.member(index),
                );
                bounds.is_open_in(tier)
                    && (bounds.may_start(member) || bounds.may_find_victims(member))
            });
            let is_worthwhile = may_move
                || self.member(index).preempting
                || self.queue.classes()[class].wants_message()
                || plans_for.is_some_and(|first| first < index);
            if is_worthwhile
                && self
                    .progress(index)
                    .tried_in
                    .is_none_or(|lowest| lowest > tier)
                && !self.is_done(index, &context.state)
            {
                return Some(index);
            }
        }
        None
    }

    /// The next gang to try, and its tier. The answer stays the same until that gang is recorded as tried.
    pub fn peek(&mut self, context: &mut Context) -> Option<(usize, Tier)> {
        self.bounds.follow(context);
        let first = self
            .first
            .filter(|first| !first.is_tried)
            .map(|first| (first.index, self.tier_of(first.index, context)));
        while let Some(tier) = self
            .tier
            .filter(|tier| first.is_none_or(|(_, firsts)| firsts <= *tier))
        {
            let before_first = first
                .filter(|(_, firsts)| *firsts == tier)
                .map(|(index, _)| index);
            let end = before_first.unwrap_or(self.end).max(self.cursor);
            let found = self.find_in(self.cursor..end, tier, context);
            self.cursor = found.unwrap_or(end);
            if found.is_some() || before_first.is_some() {
                return found.or(before_first).zip(Some(tier));
            }
            self.begin_pass(|other| other < tier, context);
        }
        first
    }

    /// The gangs that rank ahead of one, are still waiting, and have a lower tier.
    pub fn ahead_in_lower_tiers(
        &mut self,
        index: usize,
        tier: Tier,
        context: &Context,
    ) -> Vec<usize> {
        self.bounds.follow(context);
        let ahead = self.start..if tier == Tier::Ordinary { 0 } else { index };
        ahead
            .filter(|other| {
                self.tier_of(*other, context) < tier && !self.is_done(*other, &context.state)
            })
            .collect()
    }

    /// See `ClassBounds::cap_run_time`.
    pub fn cap_run_time(
        &mut self,
        (index, variant): (usize, usize),
        longest_run: i64,
        is_due_to_own_limits: bool,
    ) {
        self.has_met_limits |= is_due_to_own_limits;
        self.bounds.cap_run_time(
            (self.member(index).class, variant),
            longest_run,
            is_due_to_own_limits,
        );
    }

    pub fn record_failed_search(
        &mut self,
        (index, variant): (usize, usize),
        is_due_to_own_limits: bool,
    ) {
        self.has_met_limits |= is_due_to_own_limits;
        self.bounds.record_failed_search(
            &self.queue.members()[index],
            variant,
            self.is_first(index),
            is_due_to_own_limits,
        );
    }

    /// When the provisional reservation is dropped, what failed tries have shown no longer holds.
    pub fn set_planned_early(&mut self, is_planned_early: bool) {
        if !is_planned_early {
            self.bounds.forget();
        }
        self.first
            .iter_mut()
            .for_each(|first| first.is_planned_early = is_planned_early);
    }

    /// No gang of the class can start in this variant until a limit has more room.
    pub fn record_full_limit(
        &mut self,
        at: (usize, usize),
        reason: Unschedulable,
        events: &EventLog,
    ) {
        self.class_mut(at.0).variants[at.1].park(reason, events);
        self.cap_run_time(at, NO_RUN_FITS, false);
        self.has_met_limits = true;
    }

    pub fn record_tried(&mut self, index: usize, tier: Tier) {
        let first = self.first.as_mut().filter(|first| first.index == index);
        first.into_iter().for_each(|first| first.is_tried = true);
        let lowest = &mut self.progress.entry(index).or_default().tried_in;
        *lowest = Some(lowest.map_or(tier, |lowest| lowest.min(tier)));
    }

    pub fn record_demoted(&mut self, index: usize, tier: Tier) {
        (
            self.progress.entry(index).or_default().demoted_to,
            self.has_demoted,
        ) = (Some(tier), true);
    }

    /// The gang is admitted, or has a claim.
    pub fn record_done(&mut self, index: usize, context: &mut Context) {
        self.progress.entry(index).or_default().is_done = true;
        while self.progress(self.start).is_done {
            self.start += 1;
        }
        let stops_strict_queue =
            self.policy.is_strict() && context.state.has_claim(&self.member(index).queued);
        if stops_strict_queue {
            self.first = self.first.filter(|first| first.is_tried);
            self.end = index + 1;
        } else if self.is_first(index) {
            self.choose_first_from(index + 1, context);
        }
    }

    /// The first gang turns out never to fit, so the reservation passes to the next.
    pub fn record_no_plan(&mut self, index: usize, tier: Tier, context: &mut Context) {
        self.record_tried(index, tier);
        self.choose_first_from(index + 1, context);
    }

    /// Under Strict: the gang that holds up the others, and the first of those from each class that wants a message.
    pub fn held_up_without_message(&self) -> Option<(usize, Vec<usize>)> {
        let mut wanting = Vec::from_iter(
            self.queue
                .classes()
                .iter()
                .take_while(|_| self.policy.is_strict())
                .filter(|(_, class)| class.wants_message())
                .map(|(id, _)| id),
        );
        let mut found = Vec::new();
        for index in self.end..self.queue.members().len() {
            if wanting.is_empty() {
                break;
            }
            found.extend(
                wanting
                    .binary_search(&self.member(index).class)
                    .ok()
                    .map(|at| (wanting.remove(at), index).1),
            );
        }
        Some((self.end.checked_sub(1)?, found))
    }

    /// Whether the queue was parked when the cycle began.
    pub fn was_parked(&self) -> bool {
        self.bounds.was_parked()
    }

    /// Whether a limit has stopped a gang that was tried.
    pub fn has_met_limits(&self) -> bool {
        self.has_met_limits
    }

    /// Whether no gang has been admitted, given a claim or demoted.
    pub fn has_decided_nothing(&self) -> bool {
        self.progress
            .values()
            .all(|progress| !progress.is_done && progress.demoted_to.is_none())
    }

    /// The gangs that may be tried.
    pub fn members_to_try(&self) -> impl Iterator<Item = (usize, &Member)> {
        self.queue.members().iter().take(self.end).enumerate()
    }

    /// What `Bounds::own_limits_stop` says of one of a gang's variants.
    pub fn own_limits_stop(&self, index: usize, variant: usize) -> (bool, bool) {
        let member = self.member(index);
        let bounds = self.bounds.last((member.class, variant));
        bounds.own_limits_stop(member, self.is_first(index))
    }
}
