//! The reservations that one cycle has made so far. They stay as they are until the next cycle that schedules.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::plan::{Plan, ReservedResources};
use super::reservation::{Kind, Reservation};
use crate::model::QueueId;
use crate::queued_gang::QueuedGang;
use crate::quota::{Limit, Need};

/// Whose limits a reservation keeps a part of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReservedLimits {
    None,
    OwnQueue,
    /// Perhaps those of others too.
    Shared,
}

fn list_under(lists: &mut Vec<SmallVec<[usize; 2]>>, queue: QueueId, index: usize) {
    lists.resize_with(lists.len().max(queue.0 + 1), SmallVec::new);
    if lists[queue.0].last() != Some(&index) {
        lists[queue.0].push(index);
    }
}

/// A gang has at most one. A removal leaves a gap, so that positions stay valid.
#[derive(Clone, Debug, Default)]
pub struct Reservations {
    all: Vec<Option<Arc<Reservation>>>,
    /// How many backfill reservations keep nodes, for each kind of node.
    depths: FxHashMap<u64, usize>,
    /// By queue id.
    by_queue: Vec<SmallVec<[usize; 2]>>,
    with_nodes: Vec<usize>,
    superseded: Vec<usize>,
    /// By queue id: those that will take some of any limit of that queue.
    by_limiting_queue: Vec<SmallVec<[usize; 2]>>,
    by_quota: FxHashMap<Limit, SmallVec<[usize; 2]>>,
}

impl Reservations {
    /// An empty list, with room for as much as this one holds.
    pub fn empty_like(&self) -> Self {
        Self {
            all: Vec::with_capacity(self.all.len()),
            by_queue: Vec::with_capacity(self.by_queue.len()),
            by_limiting_queue: Vec::with_capacity(self.by_limiting_queue.len()),
            ..Self::default()
        }
    }

    fn position(&self, queued: &QueuedGang) -> Option<usize> {
        let mut of_queue = self.by_queue.get(queued.queue().0)?.iter().copied();
        of_queue.find(|index| {
            self.all[*index]
                .as_ref()
                .is_some_and(|own| own.gang.key == queued.key)
        })
    }

    pub fn get(&self, queued: &QueuedGang) -> Option<&Reservation> {
        self.all[self.position(queued)?].as_deref()
    }

    pub fn of_queue(&self, queue: QueueId) -> impl Iterator<Item = &Reservation> {
        let indexes = self.by_queue.get(queue.0).into_iter().flatten();
        indexes.filter_map(|index| self.all[*index].as_deref())
    }

    /// In the order in which they were made.
    pub fn iter(&self) -> impl Iterator<Item = &Reservation> {
        self.all.iter().flatten().map(Arc::as_ref)
    }

    /// The reservations of `previous` whose gangs have none here.
    pub fn lost_since<'a>(&self, previous: &'a Self) -> impl Iterator<Item = &'a Reservation> {
        previous
            .by_queue
            .iter()
            .enumerate()
            .flat_map(move |(queue, indexes)| {
                let ours = move || {
                    self.by_queue
                        .get(queue)
                        .into_iter()
                        .flatten()
                        .filter_map(|index| self.all[*index].as_ref())
                };
                let is_kept = move |old: &Arc<Reservation>| {
                    ours().any(|new| Arc::ptr_eq(new, old) || new.gang.key == old.gang.key)
                };
                indexes
                    .iter()
                    .filter_map(|index| previous.all[*index].as_ref())
                    .filter(move |old| !is_kept(old))
                    .map(Arc::as_ref)
            })
    }

    /// Those that are not quota-only, each with a small number that no other has.
    pub fn with_nodes(&self) -> impl Iterator<Item = (usize, &Reservation)> + Clone {
        self.with_nodes
            .iter()
            .enumerate()
            .filter_map(|(number, index)| Some((number, self.all[*index].as_deref()?)))
    }

    /// Goes up with each reservation that is added to `with_nodes`.
    pub fn with_nodes_version(&self) -> usize {
        self.with_nodes.len()
    }

    /// How many backfill reservations have been made that keep this kind of node.
    pub fn backfill_depth(&self, node_kind: u64) -> usize {
        self.depths.get(&node_kind).copied().unwrap_or(0)
    }

    pub fn claims(&self) -> impl Iterator<Item = &Reservation> + Clone {
        self.with_nodes()
            .map(|(_, reservation)| reservation)
            .filter(|reservation| reservation.claim().is_some())
    }

    /// Those whose gangs will take some of a limit.
    pub fn of_limit(&self, limit: &Limit) -> impl Iterator<Item = &Reservation> + Clone {
        let indexes = match limit.queue() {
            Some(queue) => self.by_limiting_queue.get(queue.0),
            None => self.by_quota.get(limit),
        };
        let all = indexes.into_iter().flatten();
        all.filter_map(|index| self.all[*index].as_deref())
            .filter(move |other| other.plan.total.limits.iter().any(|(it, _)| it == limit))
    }

    /// Adds up one part of the plans that `counts` picks, over the limits of `needs`.
    pub fn sum_limits(
        &self,
        needs: &[Need],
        part: fn(&Plan) -> &ReservedResources,
        counts: impl Fn(&Reservation) -> bool,
    ) -> ReservedResources {
        let mut sum = ReservedResources::default();
        for Need { limit, .. } in needs {
            self.of_limit(limit)
                .filter(|other| counts(other))
                .for_each(|other| sum.add_limit(limit, part(&other.plan).of(limit)));
        }
        sum
    }

    /// The same, and over all nodes.
    pub fn sum(
        &self,
        needs: &[Need],
        part: fn(&Plan) -> &ReservedResources,
        counts: impl Fn(&Reservation) -> bool,
    ) -> ReservedResources {
        let mut sum = self.sum_limits(needs, part, &counts);
        self.with_nodes()
            .filter(|(_, other)| counts(other))
            .for_each(|(_, other)| sum.nodes.add_all(&part(&other.plan).nodes));
        sum
    }

    /// Replaces the reservation of the same gang, if there is one.
    pub fn insert(&mut self, reservation: Reservation) {
        self.remove(&reservation.gang);
        if reservation.kind == Kind::Backfill && !reservation.is_quota_only {
            *self
                .depths
                .entry(reservation.gang.demand.node_kind)
                .or_default() += 1;
        }
        if !reservation.is_quota_only {
            self.with_nodes.push(self.all.len());
        }
        self.push(
            reservation.gang.queue(),
            Arc::new(reservation),
            ReservedLimits::Shared,
        );
    }

    /// Adds a parked queue's quota-only reservation. The other arguments spare a look at it, which is slow for thousands.
    pub fn push(&mut self, queue: QueueId, reservation: Arc<Reservation>, limits: ReservedLimits) {
        let index = self.all.len();
        list_under(&mut self.by_queue, queue, index);
        match limits {
            ReservedLimits::None => {}
            ReservedLimits::OwnQueue => list_under(&mut self.by_limiting_queue, queue, index),
            ReservedLimits::Shared => {
                for (limit, _) in &reservation.plan.total.limits {
                    match limit.queue() {
                        Some(queue) => list_under(&mut self.by_limiting_queue, queue, index),
                        None => self.by_quota.entry(limit.clone()).or_default().push(index),
                    }
                }
            }
        }
        self.all.push(Some(reservation));
    }

    /// Takes its reservation from a gang that starts or gets a claim. A backfill reservation goes on binding other gangs
    /// until `drop_superseded`, because gangs that it has ruled out are not looked at again in this cycle.
    pub fn supersede(&mut self, queued: &QueuedGang) {
        let is_backfill = self
            .get(queued)
            .is_some_and(|own| own.kind == Kind::Backfill);
        match self.position(queued).filter(|_| is_backfill) {
            Some(index) => {
                self.by_queue[queued.queue().0].retain(|other| *other != index);
                self.superseded.push(index);
            }
            None => _ = self.remove(queued),
        }
    }

    pub fn drop_superseded(&mut self) {
        self.superseded
            .drain(..)
            .for_each(|index| self.all[index] = None);
    }

    pub fn remove(&mut self, queued: &QueuedGang) -> Option<Reservation> {
        let index = self.position(queued)?;
        self.by_queue[queued.queue().0].retain(|other| *other != index);
        self.all[index].take().map(Arc::unwrap_or_clone)
    }
}
