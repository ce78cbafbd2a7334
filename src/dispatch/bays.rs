//! Where most waiting classes are parked. Those in one bay ask for the same and wait for the same, so when the first of
//! them is refused, the rest would be too, and need not be tried.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::Span;

use super::line::{Blocker, ClassId};
use super::order::{Rank, Tier};
use super::standings::{Lane, Standings};

/// What its classes wait for, and a hash of what they ask.
pub type Bay = (Blocker, u64);

/// A parked class. None of this changes while it is parked.
#[derive(Debug)]
pub struct Stall {
    pub class: ClassId,
    pub tier: Tier,
    pub lane: Lane,
    pub rank: Rank,
    pub run: Option<Span>,
}

impl Stall {
    fn place(&self, bay: &Bay) -> (Reverse<Tier>, Lane) {
        // A queue's reservation passes by rank alone.
        (Reverse(if matches!(bay.0, Blocker::Succession(_)) { Tier::Ordinary } else { self.tier }), self.lane)
    }
}

/// Those of one tier and queue in a bay.
#[derive(Clone, Debug, Default)]
struct Stalls {
    /// Sorted by rank.
    all: Vec<Arc<Stall>>,
    shortest_run: Option<Span>,
}

impl Stalls {
    fn find(&self, stall: &Stall) -> Result<usize, usize> {
        self.all.binary_search_by(|other| (&other.rank, other.class).cmp(&(&stall.rank, stall.class)))
    }

    fn best(&self, bar: &Bar) -> Option<&Stall> {
        let is_short = |run: Option<Span>| bar.runs_below.is_none_or(|bar| run.is_some_and(|run| run < bar));
        let all = is_short(self.shortest_run).then_some(&self.all)?;
        let end = bar.ranks_below.as_ref().map_or(all.len(), |rank| all.partition_point(|stall| stall.rank < *rank));
        all[..end].iter().map(Arc::as_ref).rfind(|stall| is_short(stall.run))
    }
}

/// Which classes of a bay still have a chance.
#[derive(Clone, Debug, Default)]
pub struct Bar {
    pub runs_below: Option<Span>,
    pub ranks_below: Option<Rank>,
}

#[derive(Clone, Debug, Default)]
pub struct Bays(BTreeMap<Bay, BTreeMap<(Reverse<Tier>, Lane), Stalls>>);

impl Bays {
    pub fn enter(&mut self, bay: &Bay, stall: &Arc<Stall>) {
        let stalls = self.0.entry(bay.clone()).or_default().entry(stall.place(bay)).or_default();
        let (Ok(index) | Err(index)) = stalls.find(stall);
        stalls.all.insert(index, stall.clone());
        stalls.shortest_run = stalls.shortest_run.into_iter().chain(stall.run).min();
    }

    pub fn leave(&mut self, bay: &Bay, stall: &Stall) {
        let Some(lanes) = self.0.get_mut(bay) else { return };
        let Some(stalls) = lanes.get_mut(&stall.place(bay)) else { return };
        if let Ok(index) = stalls.find(stall) {
            stalls.all.remove(index);
        }
        // In a long row it is left too low, which costs a search and misses nothing.
        if stall.run == stalls.shortest_run && stalls.all.len() < 64 {
            stalls.shortest_run = stalls.all.iter().filter_map(|other| other.run).min();
        }
        if stalls.all.is_empty() && lanes.remove(&stall.place(bay)).is_some() && lanes.is_empty() {
            self.0.remove(bay);
        }
    }

    /// Those from the first that waits for `blocker` on, in the order of `Blocker`.
    pub fn from(&self, blocker: &Blocker) -> impl Iterator<Item = &Bay> + use<'_> {
        self.0.range((blocker.clone(), 0)..).map(|(bay, _)| bay)
    }

    pub fn on<'a>(&'a self, blocker: &'a Blocker) -> impl Iterator<Item = &'a Bay> {
        self.from(blocker).take_while(move |bay| bay.0 == *blocker)
    }

    /// Within a queue, the best first.
    pub fn stalls(&self, bay: &Bay) -> impl Iterator<Item = &Arc<Stall>> + use<'_> {
        self.0.get(bay).into_iter().flat_map(BTreeMap::values).flat_map(|stalls| stalls.all.iter().rev())
    }

    /// The first in order of those that pass the bar.
    pub fn best(&self, bay: &Bay, bar: &Bar, standings: &Standings) -> Option<ClassId> {
        let mut best: Option<((Reverse<Tier>, usize), &Stall)> = None;
        for ((tier, lane), stalls) in self.0.get(bay)? {
            let place = (*tier, standings.places[*lane]);
            if best.is_none_or(|(theirs, _)| place <= theirs)
                && let Some(stall) = stalls.best(bar)
                && best.is_none_or(|(theirs, best)| place < theirs || stall.rank > best.rank)
            {
                best = Some((place, stall));
            }
        }
        best.map(|(_, stall)| stall.class)
    }
}
