//! Goes through one queue's gangs during a cycle, and finds the next that is worth trying.
//!
//! The scan passes over the queue once for each tier that occurs in it, from the highest down. A gang is worth trying if
//! it may start, may preempt, is due for the queue's reservation, or has to be told why it waits. Once a gang is not
//! worth trying it stays so for the rest of the cycle, which is what makes skipping it safe.

use std::ops::Range;

use muster_api::MakeRoom;
use rustc_hash::FxHashMap;

use super::fit_cache::{FitCache, ReservationSet};
use super::state::CycleState;
use super::victim_searches::VictimSearches;
use crate::backfill::could_ever_fit;
use crate::head::Head;
use crate::model::QueueId;
use crate::order::Tier;
use crate::pending::{EquivalenceClass, Member, PendingQueue, UNLIMITED_RUN, Unschedulable};
use crate::quota::Policy;

/// All that the scan consults.
pub struct Context<'a> {
    pub state: CycleState<'a>,
    pub fit_cache: FitCache,
    pub searches: VictimSearches<'a>,
}

/// Which gangs of a class are still worth trying in this cycle.
#[derive(Clone, Copy)]
struct ClassBounds {
    tier: Tier,
    /// Only a gang that runs at most this long, in milliseconds, may start.
    longest_run: i64,
    /// Only a gang with a higher priority than this may find victims.
    preempts_above: i64,
    could_ever_fit: Option<bool>,
    /// The value of `QueueScan::version` that the bounds hold for.
    version: u32,
}

/// What has happened to a gang in this cycle.
#[derive(Clone, Copy, Default)]
struct Progress {
    tried_in: Option<Tier>,
    /// It has lost its tier to a gang ahead of it that can start.
    is_demoted: bool,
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

/// What the classes of one tier have in common.
#[derive(Clone, Copy)]
struct TierFacts {
    tier: Tier,
    version: u32,
    binding: ReservationSet,
    may_reclaim: bool,
}

pub struct QueueScan<'a> {
    pub id: QueueId,
    queue: &'a mut PendingQueue,
    policy: Policy,
    has_pools: bool,
    /// The lowest priority of a running wrapper that a higher one in this queue could take anything from.
    lowest_priority: i64,
    bounds: Vec<ClassBounds>,
    facts: Option<TierFacts>,
    /// Goes up when the bounds must be worked out again, which is when `inputs` changes.
    version: u32,
    inputs: (u64, usize, bool),
    entitlement_version: u64,
    progress: FxHashMap<usize, Progress>,
    has_demoted: bool,
    first: Option<FirstGang>,
    /// The gangs before this index are done.
    start: usize,
    /// Under Strict, the gangs from this index on are behind a waiting one, and are not tried.
    end: usize,
    /// The tier of the present pass, or `None` after the last, and how far that pass has come.
    tier: Option<Tier>,
    cursor: usize,
}

impl<'a> QueueScan<'a> {
    pub fn new(id: QueueId, queue: &'a mut PendingQueue, context: &mut Context) -> Self {
        let ledger = &*context.state.ledger;
        let spec = ledger.queues().tree().effective(id);
        queue.sort(context.state.now, spec.max_priority);
        let unknown = ClassBounds {
            tier: Tier::Ordinary,
            longest_run: UNLIMITED_RUN,
            preempts_above: i64::MIN,
            could_ever_fit: None,
            version: 0,
        };
        let mut scan = Self {
            id,
            policy: spec.policy,
            has_pools: !spec.pools.is_empty(),
            lowest_priority: ledger
                .bookings()
                .victims_in(id, spec.evicts_lower())
                .next()
                .map_or(i64::MAX, |(priority, _)| priority.into()),
            bounds: vec![unknown; queue.classes().iter().next_back().map_or(0, |(last, _)| last + 1)],
            facts: None,
            version: 1,
            inputs: (ledger.events().clock(), context.fit_cache.version(), context.searches.has_budget()),
            entitlement_version: ledger.queues().entitlement_version(id),
            progress: FxHashMap::default(),
            has_demoted: false,
            first: None,
            start: 0,
            end: queue.members().len(),
            tier: None,
            cursor: 0,
            queue,
        };
        scan.choose_first_from(0, context);
        scan.begin_pass_below(None, context);
        scan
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

    fn progress(&self, index: usize) -> Progress {
        self.progress.get(&index).copied().unwrap_or_default()
    }

    /// A gang whose record says Preempting can have had its claim since the cycle began.
    fn is_done(&self, index: usize, state: &CycleState) -> bool {
        let member = self.member(index);
        self.progress(index).is_done || (member.preempting && state.has_claim(&member.queued.key))
    }

    /// A gang that had the reservation in the last cycle is not checked again here, since its plan will show the same.
    fn may_reserve(&mut self, index: usize, state: &CycleState) -> bool {
        let Member { queued, class, .. } = self.member(index).clone();
        let never_fits =
            self.queue.class_mut(class).parked(state.ledger.events()) == Some(Unschedulable::NeverFitsNodes);
        let check = || !never_fits && could_ever_fit(state.ledger, &Head::new(state.ledger, queued.clone()));
        self.queue.classes()[class].make_room != MakeRoom::Never
            && (state.previous.get(&queued.key).is_some()
                || *self.bounds[class].could_ever_fit.get_or_insert_with(check))
    }

    /// Makes the first gang from this index on that may have the reservation the queue's first gang.
    pub fn choose_first_from(&mut self, from: usize, context: &mut Context) {
        let (state, is_strict, count) = (&context.state, self.policy.is_strict(), self.queue.members().len());
        let has_claim = |scan: &Self, index| is_strict && state.has_claim(&scan.member(index).queued.key);
        let mut indexes = from..if self.policy == Policy::BestEffort { 0 } else { count };
        let found = indexes
            .find(|index| has_claim(self, *index) || (!self.is_done(*index, state) && self.may_reserve(*index, state)));
        self.first = found.filter(|index| !has_claim(self, *index)).map(|index| FirstGang {
            index,
            is_tried: false,
            is_planned_early: false,
            is_overdue: state.is_overdue(&self.member(index).queued),
        });
        if is_strict {
            self.end = found.map_or(count, |index| index + 1);
            self.begin_pass_below(None, context);
        }
    }

    fn follow(&mut self, context: &Context) {
        let inputs =
            (context.state.ledger.events().clock(), context.fit_cache.version(), context.searches.has_budget());
        if inputs.0 != self.inputs.0 {
            self.entitlement_version = context.state.ledger.queues().entitlement_version(self.id);
        }
        self.version += u32::from(std::mem::replace(&mut self.inputs, inputs) != inputs);
    }

    fn class_tier(&mut self, class: usize, context: &Context) -> Tier {
        self.queue.class_mut(class).tier(context.state.ledger.queues(), self.entitlement_version)
    }

    pub fn tier_of(&mut self, index: usize, context: &Context) -> Tier {
        if self.has_demoted && self.progress(index).is_demoted {
            return Tier::Ordinary;
        }
        let is_overdue = self.first.is_some_and(|first| first.index == index && first.is_overdue);
        self.class_tier(self.member(index).class, context).max(if is_overdue { Tier::Overdue } else { Tier::Ordinary })
    }

    fn begin_pass_below(&mut self, above: Option<Tier>, context: &Context) {
        self.follow(context);
        let (queues, version) = (context.state.ledger.queues(), self.entitlement_version);
        let tiers = self.queue.classes_mut().map(|(_, class)| class.tier(queues, version)).chain([Tier::Ordinary]);
        (self.tier, self.cursor) = (tiers.filter(|tier| above.is_none_or(|above| *tier < above)).max(), self.start);
    }

    fn tier_facts(&mut self, class: usize, tier: Tier, context: &mut Context) -> TierFacts {
        if let Some(facts) = self.facts.filter(|facts| (facts.tier, facts.version) == (tier, self.version)) {
            return facts;
        }
        let (state, path) = (&context.state, &self.queue.classes()[class].demand.path);
        let (tree, depth) =
            (state.ledger.queues().tree(), if let Tier::Guaranteed(depth) = tier { depth.into() } else { 0 });
        let entitled = tree.lineage(self.id).find(|queue| depth > 0 && tree.depth(*queue) == depth);
        let binding = ReservationSet::binding(state, self.id, entitled.as_slice());
        let may_reclaim = depth > 0 && context.searches.may_reclaim(state.ledger, path, depth);
        *self.facts.insert(TierFacts { tier, version: self.version, binding, may_reclaim })
    }

    fn bounds(&mut self, id: usize, context: &mut Context) -> ClassBounds {
        if self.bounds[id].version == self.version {
            return self.bounds[id];
        }
        let (tier, parked) =
            (self.class_tier(id, context), self.queue.class_mut(id).parked(context.state.ledger.events()));
        // Additional queues change which reservations bind a gang and whom it may evict, so no shortcut applies to it.
        let facts = (!self.queue.classes()[id].has_additional_queues).then(|| self.tier_facts(id, tier, context));
        let (class, bounds) = (&self.queue.classes()[id], &mut self.bounds[id]);
        if parked.is_some() {
            bounds.longest_run = -1;
        } else if bounds.longest_run >= 0 && !self.has_pools {
            let binding = facts.map(|facts| facts.binding).unwrap_or_default();
            bounds.longest_run = bounds.longest_run.min(context.fit_cache.longest_run(&class.pods, binding));
        }
        let may_search = class.make_room == MakeRoom::Preempt
            && parked != Some(Unschedulable::NeverFitsNodes)
            && context.searches.has_budget();
        let by_rights = if facts.is_none_or(|facts| facts.may_reclaim) { i64::MIN } else { self.lowest_priority };
        let by_failure = context.searches.failed_priority(class).map_or(i64::MIN, i64::from);
        (bounds.tier, bounds.version) = (tier, self.version);
        bounds.preempts_above = if may_search { by_rights.max(by_failure) } else { i64::MAX };
        *bounds
    }

    pub fn may_start(&mut self, index: usize, context: &mut Context) -> bool {
        self.follow(context);
        self.member(index).run <= self.bounds(self.member(index).class, context).longest_run
    }

    pub fn may_find_victims(&mut self, index: usize, context: &mut Context) -> bool {
        self.follow(context);
        i64::from(self.member(index).priority) > self.bounds(self.member(index).class, context).preempts_above
    }

    fn has_worthwhile_class(&mut self, tier: Tier, context: &mut Context) -> bool {
        (0..self.bounds.len()).any(|id| {
            self.queue.classes().contains(id) && self.class_tier(id, context) == tier && {
                let (bounds, class) = (self.bounds(id, context), &self.queue.classes()[id]);
                class.shortest_run <= bounds.longest_run
                    || i64::from(class.highest_priority) > bounds.preempts_above
                    || class.wants_message()
                    || class.may_have_preemptor
            }
        })
    }

    fn find_in(&mut self, range: Range<usize>, tier: Tier, context: &mut Context) -> Option<usize> {
        let first = self.first.map(|first| first.index);
        // The first gang to be tried from behind the queue's first gang makes that one's provisional reservation.
        let plans_for = self.first.filter(|first| !first.is_tried && !first.is_planned_early).map(|first| first.index);
        let looks_at_each = self.has_demoted || plans_for.is_some_and(|first| first + 1 < range.end);
        for index in range.clone() {
            if index - range.start == self.bounds.len() && !looks_at_each && !self.has_worthwhile_class(tier, context) {
                return None;
            }
            let Member { run, class, priority, preempting, .. } = *self.member(index);
            let known = self.bounds[class];
            let class_tier = if known.version == self.version { known.tier } else { self.class_tier(class, context) };
            let is_demoted = self.has_demoted && self.progress(index).is_demoted;
            if tier != if is_demoted { Tier::Ordinary } else { class_tier } || Some(index) == first {
                continue;
            }
            let bounds = self.bounds(class, context);
            let is_worthwhile = run <= bounds.longest_run
                || i64::from(priority) > bounds.preempts_above
                || preempting
                || self.queue.classes()[class].wants_message()
                || plans_for.is_some_and(|first| first < index);
            if is_worthwhile && self.progress(index).tried_in != Some(tier) && !self.is_done(index, &context.state) {
                return Some(index);
            }
        }
        None
    }

    /// The next gang to try, and its tier. The answer stays the same until that gang is recorded as tried.
    pub fn peek(&mut self, context: &mut Context) -> Option<(usize, Tier)> {
        self.follow(context);
        let first =
            self.first.filter(|first| !first.is_tried).map(|first| (first.index, self.tier_of(first.index, context)));
        while let Some(tier) = self.tier.filter(|tier| first.is_none_or(|(_, firsts)| firsts <= *tier)) {
            let before_first = first.filter(|(_, firsts)| *firsts == tier).map(|(index, _)| index);
            let end = before_first.unwrap_or(self.end).max(self.cursor);
            let found = self.find_in(self.cursor..end, tier, context);
            self.cursor = found.unwrap_or(end);
            if found.is_some() || before_first.is_some() {
                return found.or(before_first).zip(Some(tier));
            }
            self.begin_pass_below(Some(tier), context);
        }
        first
    }

    /// The gangs that rank ahead of one, are still waiting, and have a lower tier.
    pub fn ahead_in_lower_tiers(&mut self, index: usize, tier: Tier, context: &Context) -> Vec<usize> {
        let ahead = self.start..if tier == Tier::Ordinary { 0 } else { index };
        ahead.filter(|other| self.tier_of(*other, context) < tier && !self.is_done(*other, &context.state)).collect()
    }

    /// No gang of this one's class that runs longer than this, in milliseconds, can start in this cycle.
    pub fn limit_run(&mut self, index: usize, longest_run: i64) {
        let class = self.member(index).class;
        self.bounds[class].longest_run = self.bounds[class].longest_run.min(longest_run);
    }

    /// Has the bounds of this gang's class worked out again, after it was parked or has searched for victims.
    pub fn outdate_class(&mut self, index: usize) {
        let class = self.member(index).class;
        self.bounds[class].version = 0;
    }

    /// Forgets all that failed tries have shown, after a reservation that they had to respect is dropped.
    pub fn forget_bounds(&mut self) {
        self.bounds.iter_mut().for_each(|bounds| (bounds.longest_run, bounds.version) = (UNLIMITED_RUN, 0));
        self.facts = None;
    }

    pub fn set_planned_early(&mut self, is_planned_early: bool) {
        self.first.iter_mut().for_each(|first| first.is_planned_early = is_planned_early);
    }

    pub fn record_tried(&mut self, index: usize, tier: Tier) {
        match self.first.as_mut().filter(|first| first.index == index) {
            Some(first) => first.is_tried = true,
            None => self.progress.entry(index).or_default().tried_in = Some(tier),
        }
    }

    pub fn record_demoted(&mut self, index: usize) {
        (self.progress.entry(index).or_default().is_demoted, self.has_demoted) = (true, true);
    }

    /// The gang is admitted, or has a claim.
    pub fn record_done(&mut self, index: usize, context: &mut Context) {
        self.progress.entry(index).or_default().is_done = true;
        while self.progress(self.start).is_done {
            self.start += 1;
        }
        let stops_strict_queue = self.policy.is_strict() && context.state.has_claim(&self.member(index).queued.key);
        if stops_strict_queue {
            self.first = self.first.filter(|first| first.is_tried);
            self.end = index + 1;
        } else if self.first.is_some_and(|first| first.index == index) {
            self.choose_first_from(index + 1, context);
        }
    }

    /// The first gang turns out never to fit, so the reservation passes to the next.
    pub fn record_no_plan(&mut self, index: usize, tier: Tier, context: &mut Context) {
        self.progress.entry(index).or_default().tried_in = Some(tier);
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
            found.extend(wanting.binary_search(&self.member(index).class).ok().map(|at| (wanting.remove(at), index).1));
        }
        Some((self.end.checked_sub(1)?, found))
    }
}
