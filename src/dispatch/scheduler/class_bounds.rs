//! For each class of one queue, and each of its variants: which of its gangs are still worth trying in this cycle.
//!
//! A bound only tightens during a cycle, so a gang that was skipped before its turn would have failed at its turn too.

use muster_api::MakeRoom;
use muster_workload::view::Key;
use smallvec::SmallVec;

use super::context::Context;
use super::fit_cache::ReservationSet;
use super::unlent_room::{LentResources, Rooms};
use super::victim_room::OwnVictims;
use crate::model::QueueId;
use crate::order::Tier;
use crate::pending::{
    EquivalenceClass, Member, NO_RUN_FITS, PendingQueue, UNLIMITED_RUN, Unschedulable, Variant,
};

#[derive(Clone, Copy)]
pub struct Bounds {
    /// Whether the variant is open in an early turn.
    is_open_early: bool,
    /// Only a gang that runs at most this long, in milliseconds, may start.
    longest_run: i64,
    /// Only a gang with a higher priority than this may find victims.
    preempts_above: i64,
    /// The value of `ClassBounds::version` that the fields above hold for.
    version: u32,
    /// The same two bounds, as far as they follow from limits and from the queue's own reservation alone. They hold
    /// between cycles while the queue is parked. The second says whether the queue's first gang has failed too.
    longest_run_by_own_limits: i64,
    search_failed_on_own_limits: Option<(i32, bool)>,
}

impl Bounds {
    pub fn is_open_in(&self, tier: Tier) -> bool {
        self.is_open_early || !tier.is_early()
    }

    pub fn may_start(&self, member: &Member) -> bool {
        member.run <= self.longest_run
    }

    pub fn may_find_victims(&self, member: &Member) -> bool {
        i64::from(member.priority) > self.preempts_above
    }

    pub fn allows_any_of(&self, class: &EquivalenceClass) -> bool {
        class.shortest_run <= self.longest_run
            || i64::from(class.highest_priority) > self.preempts_above
    }

    /// Whether the queue's own limits keep a gang from starting, and from finding victims. The first gang need not
    /// respect its own reservation, so what other gangs have shown does not hold for it.
    pub fn own_limits_stop(&self, member: &Member, is_first: bool) -> (bool, bool) {
        let has_failed = |(priority, has_first_failed)| {
            member.priority <= priority && (!is_first || has_first_failed)
        };
        (
            !is_first && member.run > self.longest_run_by_own_limits,
            self.search_failed_on_own_limits.is_some_and(has_failed),
        )
    }
}

/// What the classes of one tier have in common.
#[derive(Clone, Copy)]
struct TierFacts {
    tier: Tier,
    version: u32,
    binding: ReservationSet,
    may_reclaim: bool,
}

#[derive(Clone, Copy, Default)]
struct OfClass {
    /// The index of its first variant in `ClassBounds::by_variant`.
    start: usize,
    /// With the value of `ClassBounds::version` that it holds for.
    tier: Option<(Tier, u32)>,
}

pub struct ClassBounds {
    queue: QueueId,
    has_pools: bool,
    /// The queue was parked until `FitCache` could not rule out one of its gangs. Its classes are tried even if they are
    /// parked on full nodes, so that the cache learns that for the other parked queues.
    was_parked: bool,
    /// The lowest priority of a running wrapper that a higher one in this queue could take anything from.
    lowest_priority: Option<i32>,
    /// Worked out when first needed.
    victims: Option<OwnVictims>,
    lent: Option<Box<LentResources>>,
    /// With the `version` and the reservations that they hold for.
    unlent: Option<((u32, ReservationSet), Rooms)>,
    by_class: Vec<OfClass>,
    /// The variants of one class after the other.
    by_variant: Vec<Bounds>,
    facts: SmallVec<[TierFacts; 2]>,
    /// Goes up when the bounds must be worked out again, which is when `inputs` changes.
    version: u32,
    inputs: (u64, usize, bool),
    entitlement_version: u64,
}

fn inputs(context: &Context) -> (u64, usize, bool) {
    (
        context.state.ledger.events().clock(),
        context.fit_cache.version(),
        context.searches.has_budget(),
    )
}

impl ClassBounds {
    pub fn new(id: QueueId, queue: &PendingQueue, was_parked: bool, context: &Context) -> Self {
        let (ledger, spec) = (
            &*context.state.ledger,
            context.state.ledger.queues().tree().effective(id),
        );
        let unknown = Bounds {
            is_open_early: true,
            longest_run: UNLIMITED_RUN,
            preempts_above: i64::MIN,
            version: 0,
            longest_run_by_own_limits: UNLIMITED_RUN,
            search_failed_on_own_limits: None,
        };
        let (mut by_class, mut variants) = (Vec::with_capacity(queue.classes().len()), 0);
        for (id, class) in queue.classes() {
            by_class.resize(
                id + 1,
                OfClass {
                    start: variants,
                    tier: None,
                },
            );
            variants += class.variants.len();
        }
        Self {
            queue: id,
            was_parked,
            has_pools: !spec.pools.is_empty(),
            lowest_priority: ledger
                .bookings()
                .victims_in(id, spec.evicts_lower())
                .next()
                .map(|(priority, _)| priority),
            victims: None,
            lent: LentResources::of(ledger, id).filter(|_| spec.pools.is_empty()),
            unlent: None,
            by_class,
            by_variant: vec![unknown; variants],
            facts: SmallVec::new(),
            version: 1,
            inputs: inputs(context),
            entitlement_version: ledger.queues().entitlement_version(id),
        }
    }

    /// One more than the highest id of a class.
    pub fn id_limit(&self) -> usize {
        self.by_class.len()
    }

    pub fn was_parked(&self) -> bool {
        self.was_parked
    }

    /// Must be called before the other methods, whenever a gang has been tried since the last call.
    pub fn follow(&mut self, context: &Context) {
        let inputs = inputs(context);
        if inputs.0 != self.inputs.0 {
            self.entitlement_version = context
                .state
                .ledger
                .queues()
                .entitlement_version(self.queue);
        }
        self.version += u32::from(std::mem::replace(&mut self.inputs, inputs) != inputs);
    }

    pub fn tier(&mut self, id: usize, queue: &mut PendingQueue, context: &Context) -> Tier {
        match self.by_class[id].tier {
            Some((tier, version)) if version == self.version => tier,
            _ => {
                let queues = context.state.ledger.queues();
                let tier = queue.class_mut(id).tier(queues, self.entitlement_version);
                self.by_class[id].tier.insert((tier, self.version)).0
            }
        }
    }

    fn tier_facts(&mut self, tier: Tier, context: &mut Context) -> TierFacts {
        self.facts.retain(|facts| facts.version == self.version);
        if let Some(facts) = self.facts.iter().find(|facts| facts.tier == tier) {
            return *facts;
        }
        let (state, depth) = (&context.state, tier.guarantee_depth());
        let may_reclaim = depth > 0
            && context
                .searches
                .may_reclaim(state.ledger, self.queue, depth);
        let facts = TierFacts {
            tier,
            version: self.version,
            binding: ReservationSet::binding(state, self.queue, tier),
            may_reclaim,
        };
        self.facts.push(facts);
        facts
    }

    /// What lending limits say of a variant: the longest run with which it may start, and whether the victims in its own
    /// queue may be enough.
    fn by_lending(
        &mut self,
        (class, variant): (&EquivalenceClass, &Variant),
        facts: Option<TierFacts>,
        context: &mut Context,
    ) -> (i64, bool) {
        let Some((lent, TierFacts { binding, .. })) = self.lent.as_deref().zip(facts) else {
            return (UNLIMITED_RUN, true);
        };
        let stamp = (self.version, binding);
        self.unlent.take_if(|(known, _)| *known != stamp);
        let fresh = || {
            (
                stamp,
                context.unlent_room.rooms(&context.state, lent, binding),
            )
        };
        let (_, rooms) = self.unlent.get_or_insert_with(fresh);
        let asked = lent.amounts(&variant.demand.request);
        (
            rooms.longest_run(&asked),
            rooms.may_suffice(&asked, lent, class.highest_priority),
        )
    }

    fn preempts_above(
        &mut self,
        (class, variant): (&EquivalenceClass, &Variant),
        facts: Option<TierFacts>,
        failed: Option<i32>,
        context: &mut Context,
    ) -> i64 {
        let Context {
            state,
            victim_room,
            searches,
            ..
        } = context;
        let by_failure = searches
            .failed_priority(variant)
            .max(failed)
            .map_or(i64::MIN, i64::from);
        let Some(facts) = facts.filter(|facts| !facts.may_reclaim) else {
            return by_failure;
        };
        let bound = self
            .lowest_priority
            .map_or(i64::MAX, i64::from)
            .max(by_failure);
        let may_suffice = i64::from(class.highest_priority) > bound && {
            let victims = self
                .victims
                .get_or_insert_with(|| OwnVictims::new(state.ledger, self.queue, i32::MAX));
            let missing =
                victim_room.missing(state, victims, &variant.pods, class.highest_priority);
            self.has_pools || victim_room.may_suffice(state, &variant.pods, &missing, facts.binding)
        };
        if may_suffice { bound } else { i64::MAX }
    }

    fn slot(&self, (class, variant): (usize, usize)) -> usize {
        self.by_class[class].start + variant
    }

    /// `at` is the id of a class and the index of one of its variants, here and below.
    pub fn get(
        &mut self,
        at: (usize, usize),
        queue: &mut PendingQueue,
        context: &mut Context,
    ) -> Bounds {
        let slot = self.slot(at);
        if self.by_variant[slot].version != self.version {
            self.by_variant[slot] = self.tighten(self.by_variant[slot], at, None, queue, context);
        }
        self.by_variant[slot]
    }

    /// Adds what the cycle has learned since `earlier`. The bounds are for the `holder` of a reservation, if there is one.
    pub fn tighten(
        &mut self,
        earlier: Bounds,
        at: (usize, usize),
        holder: Option<&Key>,
        queue: &mut PendingQueue,
        context: &mut Context,
    ) -> Bounds {
        self.tier(at.0, queue, context);
        let class = &queue.classes()[at.0];
        let variant = &class.variants[at.1];
        let parked = variant.parked(context.state.ledger.events());
        let mut bounds = Bounds {
            is_open_early: context.wanted.allow(&variant.demand, variant.access),
            version: self.version,
            ..earlier
        };
        // Additional queues change which reservations bind a gang and whom it may evict, so less is known about it.
        let mut facts =
            (!class.has_additional_queues).then(|| self.tier_facts(variant.tier, context));
        if let Some((facts, holder)) = facts.as_mut().zip(holder) {
            facts.binding = facts.binding.without(&context.state, holder);
        }
        let (longest_run, may_suffice) = self.by_lending((class, variant), facts, context);
        bounds.longest_run = bounds.longest_run.min(longest_run);
        if parked.is_some_and(|reason| reason != Unschedulable::NodesFull || !self.was_parked) {
            bounds.longest_run = NO_RUN_FITS;
        } else if bounds.longest_run >= 0 && !self.has_pools {
            let binding = facts.map(|facts| facts.binding).unwrap_or_default();
            bounds.longest_run = bounds
                .longest_run
                .min(context.fit_cache.longest_run(&variant.pods, binding));
        }
        let may_search = class.make_room == MakeRoom::Preempt
            && parked != Some(Unschedulable::NeverFits)
            && (may_suffice || facts.is_some_and(|facts| facts.may_reclaim));
        let goes_on =
            may_search && context.searches.has_budget() && bounds.preempts_above < i64::MAX;
        bounds.preempts_above = if goes_on {
            self.preempts_above(
                (class, variant),
                facts,
                bounds
                    .search_failed_on_own_limits
                    .map(|(priority, _)| priority),
                context,
            )
        } else {
            i64::MAX
        };
        bounds
    }

    /// The bounds as they were last worked out.
    pub fn last(&self, at: (usize, usize)) -> &Bounds {
        &self.by_variant[self.slot(at)]
    }

    /// No gang of the class that runs longer than this, in milliseconds, can start in this cycle.
    pub fn cap_run_time(
        &mut self,
        at: (usize, usize),
        longest_run: i64,
        is_due_to_own_limits: bool,
    ) {
        let slot = self.slot(at);
        let bounds = &mut self.by_variant[slot];
        bounds.longest_run = bounds.longest_run.min(longest_run);
        if is_due_to_own_limits {
            bounds.longest_run_by_own_limits = bounds.longest_run_by_own_limits.min(longest_run);
        }
    }

    /// A gang has searched for victims in vain.
    pub fn record_failed_search(
        &mut self,
        member: &Member,
        variant: usize,
        is_first: bool,
        is_due_to_own_limits: bool,
    ) {
        let slot = self.slot((member.class, variant));
        let bounds = &mut self.by_variant[slot];
        bounds.version = 0;
        if is_due_to_own_limits {
            let has_first_failed = is_first
                || bounds
                    .search_failed_on_own_limits
                    .is_some_and(|(_, earlier)| earlier);
            bounds.search_failed_on_own_limits = Some((member.priority, has_first_failed));
        }
    }

    /// Forgets all that failed tries have shown, after a reservation that they had to respect is dropped.
    pub fn forget(&mut self) {
        for bounds in &mut self.by_variant {
            (bounds.longest_run, bounds.preempts_above, bounds.version) =
                (UNLIMITED_RUN, i64::MIN, 0);
        }
        self.facts.clear();
    }
}
