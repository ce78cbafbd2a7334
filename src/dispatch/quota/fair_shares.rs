//! Each queue's share of the room beyond guarantees. Siblings are ordered by it, level by level.

use muster_api::{PODS, Quantity, RecentUsage, Resources, Span, Time, split_flavor};
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use super::guarantees::Guarantees;
use super::tree::QueueTree;
use crate::model::QueueId;

/// An average of usage in which the past fades by a half-life. Usage is constant between changes, so the average can be
/// worked out exactly for any later time.
#[derive(Clone, Debug, Default, PartialEq)]
struct History {
    average: Resources,
    usage: Resources,
    at: Time,
}

impl History {
    fn average(&self, half_life: Span, now: Time) -> Resources {
        let kept =
            0.5f64.powf((now - self.at).as_millis() as f64 / half_life.as_millis().max(1) as f64);
        let mut average = self.average.scaled(kept);
        average.add(&self.usage.scaled(1.0 - kept));
        average
    }
}

#[derive(Clone, Debug, Default)]
pub struct FairShares {
    /// What all ready nodes offer.
    capacity: Resources,
    /// By queue name, because a history outlives the entry of a queue that has no spec.
    histories: FxHashMap<SmolStr, History>,
}

/// Usage in a flavor is charged under the plain name too, and shares count only that.
fn is_plain(resource: &str) -> bool {
    split_flavor(resource).is_none()
}

fn weight(tree: &QueueTree, id: QueueId) -> f64 {
    tree.valid_spec(id)
        .and_then(|spec| spec.is_over_budget.then_some(0.0).or(spec.weight))
        .unwrap_or(1.0)
}

fn half_life(tree: &QueueTree, id: QueueId) -> Option<Span> {
    tree.effective(tree.parent(id)?).half_life
}

impl FairShares {
    pub fn capacity(&self) -> &Resources {
        &self.capacity
    }

    pub fn capacity_mut(&mut self) -> &mut Resources {
        &mut self.capacity
    }

    /// Whether shares change with time alone.
    pub fn are_fading(&self) -> bool {
        !self.histories.is_empty()
    }

    /// The most that a queue can use of a resource, by the nodes and by each `max` on its path.
    fn ceiling(&self, tree: &QueueTree, id: QueueId, resource: &str) -> Quantity {
        let limits = tree
            .lineage(id)
            .flat_map(|id| tree.max(id))
            .filter(|(name, _)| name == resource);
        limits
            .map(|(_, max)| *max)
            .fold(self.capacity.get(resource), Quantity::min)
    }

    /// Whether a queue uses more than its ceiling, as it can with elastic pools. Its children's shares are then
    /// fractions of its usage, so they all change with it.
    pub fn is_above_ceiling(&self, tree: &QueueTree, id: QueueId) -> bool {
        tree.usage(id)
            .iter()
            .any(|(resource, used)| is_plain(resource) && used > self.ceiling(tree, id, resource))
    }

    /// The largest fraction of any one resource that `usage` is beyond a queue's guarantee.
    fn dominant_share(
        &self,
        tree: &QueueTree,
        guarantees: &Guarantees,
        id: QueueId,
        usage: &Resources,
    ) -> f64 {
        let Some(parent) = tree.parent(id) else {
            return 0.0;
        };
        let fraction = |resource: &str| {
            let whole = self
                .ceiling(tree, parent, resource)
                .max(tree.usage(parent).get(resource));
            guarantees.uncovered(id, usage, resource).milli() as f64 / whole.milli().max(1) as f64
        };
        // The number of pods counts only for work that asks for nothing else.
        let others = usage
            .iter()
            .map(|(resource, _)| resource)
            .filter(|resource| *resource != PODS && is_plain(resource))
            .map(fraction)
            .reduce(f64::max);
        others.unwrap_or_else(|| fraction(PODS))
    }

    /// What siblings are ordered by: the lowest goes first. With a half-life it changes once a second.
    pub fn weighted_share(
        &self,
        tree: &QueueTree,
        guarantees: &Guarantees,
        id: QueueId,
        now: Time,
    ) -> f64 {
        let mut share = self.dominant_share(tree, guarantees, id, tree.usage(id));
        // Present usage keeps half of the weight, or one queue would take all the room that comes free at one moment.
        if let Some(half_life) = half_life(tree, id) {
            let recent = self
                .histories
                .get(tree.name(id))
                .map(|history| history.average(half_life, now.whole_seconds()));
            share = (share
                + self.dominant_share(tree, guarantees, id, &recent.unwrap_or_default()))
                / 2.0;
        }
        if weight(tree, id) > 0.0 {
            share / weight(tree, id)
        } else {
            f64::MAX
        }
    }

    /// What a queue would have if it and every sibling that has work wanted all there is.
    pub fn fair_share(&self, tree: &QueueTree, guarantees: &Guarantees, id: QueueId) -> Resources {
        let mut share = self.capacity.clone();
        if let Some(parent) = tree.parent(id) {
            let has_work = |other: &QueueId| {
                tree.parent(*other) == Some(parent) && *tree.account(*other) != Default::default()
            };
            let siblings = Vec::from_iter(tree.descendants(tree.name(parent)).filter(has_work));
            let guaranteed = siblings
                .iter()
                .map(|sibling| guarantees.in_all_flavors(*sibling))
                .sum();
            let spare = self
                .fair_share(tree, guarantees, parent)
                .beyond(&guaranteed);
            let weights: f64 = siblings.iter().map(|sibling| weight(tree, *sibling)).sum();
            share = spare.scaled(if weights > 0.0 {
                weight(tree, id) / weights
            } else {
                0.0
            });
            share.add(&guarantees.in_all_flavors(id));
        }
        for (resource, max) in tree.max(id) {
            share.set(resource, share.get(resource).min(*max));
        }
        share
    }

    /// A queue's history, as its status stores it.
    pub fn recent_usage(&self, name: &str) -> Option<RecentUsage> {
        let History { average, usage, at } = self.histories.get(name)?;
        Some(RecentUsage {
            average: average.to_list(),
            usage: usage.to_list(),
            at: *at,
        })
    }

    pub fn restore_recent_usage(&mut self, name: &str, stored: &RecentUsage) {
        let history = History {
            average: (&stored.average).into(),
            usage: (&stored.usage).into(),
            at: stored.at,
        };
        self.histories.insert(name.into(), history);
    }

    /// Adds a queue's present usage to its history, or drops the history if the queue has no half-life.
    pub fn record_usage(&mut self, tree: &QueueTree, name: &SmolStr, now: Time) {
        let history = self.histories.remove(name);
        let parent = crate::model::parent(name).and_then(|parent| tree.nearest_entry(parent));
        let Some(half_life) = parent.and_then(|parent| tree.effective(parent).half_life) else {
            return;
        };
        let usage = tree
            .id(name)
            .map(|id| tree.usage(id).clone())
            .unwrap_or_default();
        let history = match history {
            Some(history) if history.usage == usage => history,
            None if usage.is_empty() => return,
            history => History {
                average: history.unwrap_or_default().average(half_life, now),
                usage,
                at: now,
            },
        };
        self.histories.insert(name.clone(), history);
    }
}
