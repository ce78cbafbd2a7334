//! The order between gangs of different queues: by tier, then by the queues' shares, then by priority and age.

use std::cmp::{Ordering, Reverse};

use muster_api::Time;
use smallvec::SmallVec;

use crate::model::{QueueId, Rank};
use crate::quota::{QueueTree, Queues};

/// The greater tier goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    Ordinary,
    /// The gang has had its queue's reservation for longer than the queue's patience.
    Overdue,
    /// The gang has kept its room since its last attempt. Only a guarantee goes first: without that exception, a gang
    /// that keeps restarting could hold borrowed room for ever.
    Returning,
    /// The gang stays within a guarantee. The number is the depth of the deepest queue on its own path for which that
    /// holds, or 0 if it holds only for an additional queue.
    Guaranteed(u8),
}

impl Tier {
    /// The tier of a gang in `queue`, leaving `Overdue` aside.
    pub fn of(
        queues: &Queues,
        queue: QueueId,
        mut entitled: impl Iterator<Item = QueueId>,
        is_returning: bool,
    ) -> Self {
        match entitled.next() {
            Some(id) if queues.tree().is_within(queue, id) => {
                Self::Guaranteed(queues.tree().depth(id) as u8)
            }
            Some(_) => Self::Guaranteed(0),
            None if is_returning => Self::Returning,
            None => Self::Ordinary,
        }
    }

    /// Whether a turn in this tier is owed to one of a gang's flavors, so that the others may be closed to it.
    pub fn is_early(self) -> bool {
        self > Self::Overdue
    }

    /// The depth of the deepest queue whose guarantee covers the gang, or 0.
    pub fn guarantee_depth(self) -> usize {
        if let Self::Guaranteed(depth) = self {
            depth.into()
        } else {
            0
        }
    }

    /// That queue, for a gang in `queue`.
    pub fn guaranteed_queue(self, tree: &QueueTree, queue: QueueId) -> Option<QueueId> {
        Some(self.guarantee_depth())
            .filter(|depth| *depth > 0)
            .and_then(|depth| tree.lineage(queue).find(|id| tree.depth(*id) == depth))
    }
}

/// For each level of the tree, from the top down, as `level` gives it.
#[derive(Clone, Debug)]
struct Shares(SmallVec<[u64; 2]>);

/// Sorts by whether the gang would borrow at a level, and then by that queue's share. A share is never negative, so its
/// bits sort as it does.
fn level(borrows: bool, share: f64) -> u64 {
    u64::from(borrows) << 63 | share.abs().to_bits()
}

impl Ord for Shares {
    fn cmp(&self, other: &Self) -> Ordering {
        let (ours, theirs) = (&self.0[..], &other.0[..]);
        if ours.len() == theirs.len() {
            return ours.cmp(theirs);
        }
        // The shorter path repeats its last level.
        let depths = 0..ours.len().max(theirs.len());
        let at = |levels: &[u64], depth: usize| levels[depth.min(levels.len() - 1)];
        depths
            .clone()
            .map(|depth| at(ours, depth))
            .cmp(depths.map(|depth| at(theirs, depth)))
    }
}

impl PartialOrd for Shares {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Shares {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Shares {}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Priority(f64);

impl Eq for Priority {}

impl Ord for Priority {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Priority {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The priority and turn of a gang's `Rank`. The greater place goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(Priority, Reverse<Time>);

impl Place {
    pub fn new(priority: f64, since: Time) -> Self {
        Self(Priority(priority), Reverse(since))
    }
}

impl From<Rank<'_>> for Place {
    fn from(rank: Rank) -> Self {
        Self::new(rank.priority, rank.sort_key.turn_or_since())
    }
}

/// Compared field by field. The greater order goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order {
    /// All guaranteed gangs have the same tier here. Their depth counts in `shares`.
    tier: Tier,
    overdue_since: Reverse<Option<Time>>,
    shares: Reverse<Shares>,
    place: Place,
    queue: Reverse<QueueId>,
}

impl Order {
    /// `reserved_since` counts only in the tier `Overdue`. `share` gives a queue's weighted share.
    pub fn new(
        queues: &Queues,
        queue: QueueId,
        tier: Tier,
        place: Place,
        reserved_since: Option<Time>,
        share: impl Fn(QueueId) -> f64,
    ) -> Self {
        let tree = queues.tree();

        let below_root = tree.lineage(queue).filter(|id| tree.depth(*id) > 0);
        let mut levels = SmallVec::from_iter(
            below_root.map(|id| level(tree.depth(id) > tier.guarantee_depth(), share(id))),
        );
        levels.reverse();
        // Among the children of its queue, work in a parent queue is a borrower.
        if levels.is_empty()
            || (tree.has_children(queue) && !queues.guarantees().of_children(queue).is_empty())
        {
            levels.push(level(true, share(queue)));
        }
        let overdue_since = Reverse(reserved_since.filter(|_| tier == Tier::Overdue));
        Self {
            tier: tier.min(Tier::Guaranteed(0)),
            overdue_since,
            shares: Reverse(Shares(levels)),
            place,
            queue: Reverse(queue),
        }
    }
}
