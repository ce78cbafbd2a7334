//! The reservations that one cycle has made so far. They stay as they are until the next cycle that schedules.

use std::sync::Arc;

use muster_workload::view::Key;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::plan::{Plan, ReservedResources};
use super::reservation::{Kind, Reservation};
use crate::quota::{Limit, Need};

/// A gang has at most one. A removal leaves a gap, so that positions stay valid.
#[derive(Clone, Debug, Default)]
pub struct Reservations {
    all: Vec<Option<Arc<Reservation>>>,
    /// How many backfill reservations keep nodes, for each kind of node.
    depths: FxHashMap<u64, usize>,
    by_key: FxHashMap<Key, usize>,
    with_nodes: Vec<usize>,
    by_limit: FxHashMap<Limit, SmallVec<[usize; 2]>>,
}

impl Reservations {
    pub fn with_capacity(count: usize) -> Self {
        let by_key = FxHashMap::with_capacity_and_hasher(count, Default::default());
        Self { all: Vec::with_capacity(count), by_key, ..Self::default() }
    }

    pub fn count(&self) -> usize {
        self.by_key.len()
    }

    pub fn get(&self, key: &Key) -> Option<&Reservation> {
        self.all[*self.by_key.get(key)?].as_deref()
    }

    /// In the order in which they were made.
    pub fn iter(&self) -> impl Iterator<Item = &Reservation> {
        self.all.iter().flatten().map(Arc::as_ref)
    }

    /// Those that are not quota-only, each with a small number that no other has.
    pub fn with_nodes(&self) -> impl Iterator<Item = (usize, &Reservation)> + Clone {
        self.with_nodes.iter().enumerate().filter_map(|(number, index)| Some((number, self.all[*index].as_deref()?)))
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
        self.with_nodes().map(|(_, reservation)| reservation).filter(|reservation| reservation.claim().is_some())
    }

    /// Those whose gangs will take some of a limit.
    pub fn of_limit(&self, limit: &Limit) -> impl Iterator<Item = &Reservation> + Clone + use<'_> {
        self.by_limit.get(limit).into_iter().flatten().filter_map(|index| self.all[*index].as_deref())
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
    pub fn insert(&mut self, reservation: impl Into<Arc<Reservation>>) {
        let (index, reservation) = (self.all.len(), reservation.into());
        if reservation.kind == Kind::Backfill && !reservation.is_quota_only {
            *self.depths.entry(reservation.gang.demand.node_kind).or_default() += 1;
        }
        if let Some(old) = self.by_key.insert(reservation.gang.key.clone(), index) {
            self.all[old] = None;
        }
        self.with_nodes.extend((!reservation.is_quota_only).then_some(index));
        for (limit, _) in &reservation.plan.total.limits {
            self.by_limit.entry(limit.clone()).or_default().push(index);
        }
        self.all.push(Some(reservation));
    }

    pub fn remove(&mut self, key: &Key) -> Option<Reservation> {
        self.all[self.by_key.remove(key)?].take().map(Arc::unwrap_or_clone)
    }
}
