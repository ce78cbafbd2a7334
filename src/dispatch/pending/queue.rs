//! One queue's waiting gangs, in the order of their ranks.

use std::cmp::Ordering;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use muster_api::{Span, Time};
use slab::Slab;

use super::class::EquivalenceClass;
use crate::model::priority_at;
use crate::order::Place;
use crate::queued_gang::{Demand, QueuedGang, SchedulingSignature};
use crate::quota::EffectiveQueueSpec;

/// `Member::run` of a gang with neither a run timeout nor a prediction.
pub const UNLIMITED_RUN: i64 = i64::MAX;
/// As a bound on `Member::run`: no gang can start, however short its run.
pub const NO_RUN_FITS: i64 = -1;

/// Some classes of one queue. It may contain others too, if the queue has more than 64.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClassSet(u64);

impl ClassSet {
    pub fn of(class: usize) -> Self {
        Self(1 << (class % u64::BITS as usize))
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn contains(self, class: usize) -> bool {
        self.0 & Self::of(class).0 != 0
    }
}

/// A gang, with copies of what a cycle reads to skip it.
#[derive(Clone, Debug)]
pub struct Member {
    pub queued: Arc<QueuedGang>,
    /// In milliseconds.
    pub run: i64,
    pub class: usize,
    pub priority: i32,
    pub preempting: bool,
    returning: bool,
    slope: f64,
    since: Time,
    turn: Time,
}

impl Member {
    fn new(queued: Arc<QueuedGang>, class: usize) -> Self {
        let pending = &queued.pending;
        Self {
            run: pending
                .expected_run()
                .map_or(UNLIMITED_RUN, Span::as_millis),
            class,
            priority: pending.sort_key.priority,
            preempting: pending.preempting,
            returning: pending.returning,
            slope: pending.sort_key.slope,
            since: pending.sort_key.since,
            turn: pending.sort_key.turn_or_since(),
            queued,
        }
    }

    /// The same as in `QueuedGang::rank`.
    fn priority_at(&self, now: Time, cap: Option<i32>) -> f64 {
        if self.returning {
            f64::INFINITY
        } else {
            priority_at(self.priority, self.slope, self.since, now, cap)
        }
    }

    /// Compares ranks, and reads the gangs themselves only where priority and turn are equal.
    fn compare(&self, other: &Self, now: Time, cap: Option<i32>) -> Ordering {
        let by_priority = self
            .priority_at(now, cap)
            .total_cmp(&other.priority_at(now, cap))
            .then(other.turn.cmp(&self.turn));
        by_priority.then_with(|| self.queued.rank(now, cap).cmp(&other.queued.rank(now, cap)))
    }
}

#[derive(Clone, Debug, Default)]
pub struct PendingQueue {
    /// Best first, by their ranks at `sorted_at` under `priority_cap`.
    members: VecDeque<Member>,
    sorted_at: Time,
    priority_cap: Option<i32>,
    /// Until this time no slope can change the order.
    sorted_until: Time,
    with_slope: usize,
    /// The value of `PendingQueues::version` when a gang last came or went, or a message was asked for.
    pub(super) version: u64,
    classes: Slab<EquivalenceClass>,
    class_ids: HashMap<SchedulingSignature, usize>,
    /// A spec with the flavors that the classes in `class_ids` were made for.
    spec: Option<Arc<EffectiveQueueSpec>>,
}

impl PendingQueue {
    pub fn members(&self) -> &VecDeque<Member> {
        &self.members
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn classes(&self) -> &Slab<EquivalenceClass> {
        &self.classes
    }

    pub fn class_mut(&mut self, id: usize) -> &mut EquivalenceClass {
        &mut self.classes[id]
    }

    pub fn classes_mut(&mut self) -> impl Iterator<Item = (usize, &mut EquivalenceClass)> {
        self.classes.iter_mut()
    }

    pub(super) fn has_slopes(&self) -> bool {
        self.with_slope > 0
    }

    pub(super) fn has_flavors_of(&self, spec: &Arc<EffectiveQueueSpec>) -> bool {
        let own = self.spec.as_ref();
        own.is_some_and(|own| Arc::ptr_eq(own, spec) || own.flavors == spec.flavors)
    }

    /// If the flavors have changed, the present classes take no more gangs.
    pub(super) fn follow_flavors(&mut self, spec: &Arc<EffectiveQueueSpec>) {
        if !self.has_flavors_of(spec) {
            self.class_ids.clear();
            self.spec = Some(spec.clone());
        }
    }

    /// The class with this signature, which is created if there is none.
    pub(super) fn class_for(
        &mut self,
        signature: SchedulingSignature,
        demand: impl FnOnce(SchedulingSignature) -> Demand,
    ) -> usize {
        *self.class_ids.entry(signature).or_insert_with_key(|key| {
            self.classes
                .insert(EquivalenceClass::new(Arc::new(demand(key.clone()))))
        })
    }

    fn position(&self, queued: &QueuedGang) -> usize {
        let rank = queued.rank(self.sorted_at, self.priority_cap);
        self.members
            .partition_point(|member| member.queued.rank(self.sorted_at, self.priority_cap) > rank)
    }

    pub(super) fn insert(&mut self, queued: Arc<QueuedGang>, class: usize) {
        let (member, of_class) = (Member::new(queued, class), &mut self.classes[class]);
        of_class.size += 1;
        of_class.shortest_run = of_class.shortest_run.min(member.run);
        of_class.highest_priority = of_class.highest_priority.max(member.priority);
        of_class.preemptors += usize::from(member.preempting);
        self.with_slope += usize::from(member.slope != 0.0);
        self.sorted_until = self.sorted_at;
        self.members.insert(self.position(&member.queued), member);
    }

    /// Replaces a gang by a version that has another turn or prediction.
    pub(super) fn replace(&mut self, old: &QueuedGang, new: Arc<QueuedGang>, class: usize) {
        if old.pending.sort_key.turn != new.pending.sort_key.turn {
            self.remove(old);
            return self.insert(new, class);
        }
        let (index, member) = (self.position(old), Member::new(new, class));
        let shortest = &mut self.classes[class].shortest_run;
        *shortest = member.run.min(*shortest);
        self.members[index] = member;
    }

    /// The gang's class stays until `drop_class_if_empty`.
    pub(super) fn remove(&mut self, queued: &QueuedGang) {
        if let Some(member) = self.members.remove(self.position(queued)) {
            self.classes[member.class].size -= 1;
            self.classes[member.class].preemptors -= usize::from(member.preempting);
            self.with_slope -= usize::from(queued.pending.sort_key.slope != 0.0);
            self.sorted_until = self.sorted_at;
        }
    }

    pub(super) fn drop_class_if_empty(&mut self, class: usize) {
        if self.classes[class].size == 0 {
            let signature = &self.classes.remove(class).demand.signature;
            if self.class_ids.get(signature) == Some(&class) {
                self.class_ids.remove(signature);
            }
        }
    }

    /// Brings the order up to date with the slopes and the queue's `maxPriority`.
    pub fn sort(&mut self, now: Time, cap: Option<i32>) {
        let now = now.whole_seconds();
        if cap == self.priority_cap
            && (!self.has_slopes() || (self.sorted_at..=self.sorted_until).contains(&now))
        {
            return;
        }
        let members = self.members.make_contiguous();
        members.sort_by(|a, b| b.compare(a, now, cap));
        let until = none_passed_until(
            members.windows(2).map(|pair| (&pair[0], &pair[1])),
            now,
            cap,
        );
        (self.sorted_at, self.sorted_until, self.priority_cap) = (now, until, cap);
    }

    /// The best place in line that one of these gangs has. The queue must have been sorted for its present cap.
    pub fn best_place(&self, is_wanted: impl Fn(&Member) -> bool, now: Time) -> Option<Place> {
        let members = self.members.iter();
        let mut places = members
            .filter(|member| is_wanted(member))
            .map(|member| Place::new(member.priority_at(now, self.priority_cap), member.turn));
        if self.has_slopes() {
            places.max()
        } else {
            places.next()
        }
    }

    /// Until when no slope can let a later gang pass this one. The queue must have been sorted for `now`.
    pub fn stays_ahead_until(&self, index: usize, now: Time) -> Time {
        let others = self
            .members
            .iter()
            .skip(index + 1)
            .take_while(|_| self.has_slopes());
        none_passed_until(
            others.map(|other| (&self.members[index], other)),
            now.whole_seconds(),
            self.priority_cap,
        ) + Span::millis(999)
    }
}

/// The last whole second at which the first of each pair is sure to be still ahead of the second.
fn none_passed_until<'a>(
    pairs: impl Iterator<Item = (&'a Member, &'a Member)>,
    now: Time,
    cap: Option<i32>,
) -> Time {
    let seconds = pairs.map(|(ahead, behind)| seconds_until_passed(ahead, behind, now, cap));
    now + Span::seconds((seconds.fold(f64::INFINITY, f64::min) as i64).saturating_sub(1))
}

/// The earliest that `behind` could catch up with `ahead`.
fn seconds_until_passed(ahead: &Member, behind: &Member, now: Time, cap: Option<i32>) -> f64 {
    let (high, low) = (ahead.priority_at(now, cap), behind.priority_at(now, cap));
    // A slope has no effect at the cap, or before `since`.
    let slowest = if cap.is_some() || ahead.since > now {
        ahead.slope.min(0.0)
    } else {
        ahead.slope
    };
    let fastest = if cap.is_some() || behind.since > now {
        behind.slope.max(0.0)
    } else {
        behind.slope
    };
    let stay_at_cap = cap.is_some_and(|cap| low >= cap.into()) && ahead.slope >= 0.0;
    if fastest > slowest && !stay_at_cap {
        (high - low) / (fastest - slowest)
    } else {
        f64::INFINITY
    }
}
