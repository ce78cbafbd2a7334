//! The queues' weighted shares, kept between cycles and numbered, so that a thousand queues compare in microseconds.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use muster_api::Time;
use smol_str::SmolStr;

use super::order::Real;
use super::queues::{Queues, parent};

/// A queue's number.
pub type Lane = usize;

#[derive(Clone, Debug)]
struct Row {
    name: SmolStr,
    /// From the top of the tree down, without the root.
    path: Vec<Lane>,
    share: Real,
    /// Its usage is what its children's shares are fractions of.
    is_overfull: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Standings {
    lanes: HashMap<SmolStr, Lane>,
    rows: Vec<Row>,
    /// The lanes, first first, and each one's place there. Equals share a place.
    sorted: Vec<Lane>,
    pub places: Vec<usize>,
    outdated: BTreeSet<Lane>,
    pub all_outdated: bool,
    /// Recent usage fades, so shares that count it hold for this second only.
    second: Option<Time>,
}

impl Standings {
    pub fn lane(&mut self, name: &str) -> Lane {
        if let Some(lane) = self.lanes.get(name) {
            return *lane;
        }
        let above = parent(name).map(|above| (self.lane(above), parent(above).is_some()));
        let mut path = above.filter(|(_, counts)| *counts).map_or(Vec::new(), |(lane, _)| self.rows[lane].path.clone());
        let lane = self.rows.len();
        path.push(lane);
        self.rows.push(Row { name: name.into(), path, share: Real(0.0), is_overfull: false });
        self.lanes.insert(name.into(), lane);
        self.sorted.push(lane);
        self.places.push(0);
        self.outdated.insert(lane);
        lane
    }

    pub fn outdate(&mut self, name: &str) {
        self.outdated.extend(self.lanes.get(name));
    }

    /// Less goes first, as for two gangs that would both borrow.
    fn compare(&self, a: Lane, b: Lane) -> Ordering {
        let (a, b) = (&self.rows[a].path, &self.rows[b].path);
        let share = |path: &[Lane], depth: usize| self.rows[path[depth.min(path.len() - 1)]].share;
        let mut levels = (0..a.len().max(b.len())).map(|depth| share(a, depth).cmp(&share(b, depth)));
        levels.find(|level| level.is_ne()).unwrap_or(Ordering::Equal)
    }

    fn sort(&mut self) {
        let mut sorted = std::mem::take(&mut self.sorted);
        sorted.sort_by(|a, b| self.compare(*a, *b));
        let mut places = vec![0; sorted.len()];
        for (place, equals) in sorted.chunk_by(|a, b| self.compare(*a, *b).is_eq()).enumerate() {
            equals.iter().for_each(|lane| places[*lane] = place);
        }
        (self.sorted, self.places) = (sorted, places);
    }

    fn has_faded(&self, now: Time) -> bool {
        self.second.is_some_and(|second| second != now.whole_seconds())
    }

    pub fn share(&self, name: &str, now: Time) -> Option<Real> {
        let holds = self.outdated.is_empty() && !self.all_outdated && !self.has_faded(now);
        self.lanes.get(name).filter(|_| holds).map(|lane| self.rows[*lane].share)
    }
}

impl Queues {
    pub(super) fn update_standings(&mut self, now: Time) {
        let mut standings = std::mem::take(&mut self.standings);
        let mut outdated = std::mem::take(&mut standings.outdated);
        let is_overfull =
            |lane: &Lane| standings.rows[*lane].is_overfull || self.is_overfull(&standings.rows[*lane].name);
        if outdated.iter().any(is_overfull) || standings.all_outdated || standings.has_faded(now) {
            (outdated, standings.all_outdated) = ((0..standings.rows.len()).collect(), false);
        }
        for lane in &outdated {
            let row = &mut standings.rows[*lane];
            (row.share, row.is_overfull) = (Real(self.weighted_share(&row.name, now)), self.is_overfull(&row.name));
        }
        if !outdated.is_empty() {
            standings.sort();
        }
        standings.second = (!self.shares.histories.is_empty()).then(|| now.whole_seconds());
        self.standings = standings;
    }
}
