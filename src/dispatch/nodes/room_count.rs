//! Adds up the room that nodes have for one kind of pod, within one domain and in whole slices if its topology asks that.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use super::loads::NodeId;
use super::view::PodToPlace;
use crate::model::Slices;

#[derive(Clone)]
pub struct RoomCount {
    required_depth: usize,
    slices: Option<Slices>,
    enough: usize,
    /// The room of a pod without a required topology.
    in_all: usize,
    /// By a hash of the path. Should two paths have the same hash, the count is still an upper bound.
    by_domain: FxHashMap<u64, usize>,
    by_slice_domain: FxHashMap<u64, usize>,
    large_domains: usize,
}

fn domain(pod: &PodToPlace, node: NodeId, depth: usize) -> u64 {
    let (mut state, levels) = (FxHasher::default(), pod.levels[..depth].iter());
    levels.for_each(|column| column.of(node).hash(&mut state));
    state.finish()
}

impl RoomCount {
    pub fn new(pod: &PodToPlace, enough: usize) -> Self {
        let topology = pod.requirements.topology.as_deref();
        Self {
            required_depth: topology.map_or(0, |topology| topology.required_depth()),
            // What is left of a group after some of its pods have ended need not be whole slices.
            slices: pod
                .slices
                .filter(|slices| enough.is_multiple_of(slices.size)),
            enough,
            in_all: 0,
            by_domain: FxHashMap::default(),
            by_slice_domain: FxHashMap::default(),
            large_domains: 0,
        }
    }

    /// A node's room has changed. Neither number may be more than `enough`.
    #[inline]
    pub fn change(&mut self, pod: &PodToPlace, node: NodeId, mut before: usize, mut after: usize) {
        if let Some(Slices { depth, size }) = self.slices {
            let room = self
                .by_slice_domain
                .entry(domain(pod, node, depth))
                .or_default();
            let old = std::mem::replace(room, *room + after - before);
            (before, after) = (old - old % size, *room - *room % size);
        }
        if self.required_depth == 0 || self.enough == 0 {
            self.in_all = self.in_all + after - before;
            return;
        }
        let room = self
            .by_domain
            .entry(domain(pod, node, self.required_depth))
            .or_default();
        self.large_domains -= usize::from(*room >= self.enough);
        *room = *room + after - before;
        self.large_domains += usize::from(*room >= self.enough);
    }

    pub fn is_enough(&self) -> bool {
        self.in_all >= self.enough || self.large_domains > 0
    }

    pub fn most(&self) -> usize {
        self.by_domain
            .values()
            .copied()
            .fold(self.in_all, usize::max)
            .min(self.enough)
    }
}
