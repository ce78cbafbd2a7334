//! One topology spread constraint of a pod, with the count of matching pods in each domain.

use muster_api::has_labels;
use muster_workload::resources::SpreadConstraint;
use muster_workload::view::PodInfo;
use rustc_hash::FxHashMap;

use super::fit_error::{FitError, require};
use super::view::{NodeSnapshot, NodeView, PodToPlace};

#[derive(Clone)]
pub struct Spread<'a> {
    pub constraint: &'a SpreadConstraint,
    counts: FxHashMap<&'a str, usize>,
    counts_itself: bool,
    /// The lowest count, and how many domains have it.
    least: (usize, usize),
}

impl<'a> Spread<'a> {
    /// `all` are the pod's constraints. As in kube-scheduler, a node counts only if it has the labels of them all.
    pub fn new(
        snapshot: &NodeSnapshot<'a>,
        pod: &PodToPlace<'a>,
        constraint: &'a SpreadConstraint,
        all: &[SpreadConstraint],
    ) -> Self {
        let (requirements, mut counts) = (pod.requirements, FxHashMap::default());
        let is_domain = |node: &NodeView| {
            let labels = &node.node.labels;
            let is_selected = || {
                requirements.has_affinity_for(&node.info.name, labels)
                    && has_labels(labels, &pod.pinned)
            };
            all.iter().all(|one| labels.contains_key(&one.topology_key))
                && (!constraint.honours_node_affinity() || is_selected())
                && (!constraint.honours_taints()
                    || requirements.blocking_taint(&node.node.taints).is_none())
        };
        for node in snapshot.views().filter(is_domain) {
            let pods = node.pods(|other| pod.info.spreads_with(constraint, other));
            let value = node.label(&constraint.topology_key).unwrap_or_default();
            *counts.entry(value).or_default() += pods.iter().map(|(_, count)| count).sum::<usize>();
        }
        let mut spread = Self {
            constraint,
            counts,
            counts_itself: pod.info.spreads_with(constraint, pod.info),
            least: (0, 0),
        };
        spread.find_least();
        spread
    }

    fn find_least(&mut self) {
        let least = self.counts.values().copied().min().unwrap_or(0);
        self.least = (
            least,
            self.counts
                .values()
                .filter(|count| **count == least)
                .count(),
        );
    }

    pub fn check(&self, node: &NodeView) -> Result<(), FitError<'a>> {
        let key = self.constraint.topology_key.as_str();
        let value = node.label(key).ok_or(FitError::ByLabel(
            "without the label of its spread constraint,",
            key,
        ))?;
        require(
            self.allows(value),
            FitError::ByLabel("past the maxSkew of its spread over", key),
        )
        .map(drop)
    }

    pub fn allows(&self, value: &str) -> bool {
        let has_enough_domains =
            self.counts.len() as i64 >= self.constraint.min_domains.unwrap_or(1).into();
        let count = self.counts.get(value).copied().unwrap_or(0) + usize::from(self.counts_itself);
        let skew = count as i64
            - if has_enough_domains {
                self.least.0 as i64
            } else {
                0
            };
        skew <= self.constraint.max_skew.into()
    }

    /// Counts one more such pod on a node that does not exist yet, and may be the first of its domain.
    pub fn add_on_new_node(&mut self, value: &'a str) {
        *self.counts.entry(value).or_default() += usize::from(self.counts_itself);
        self.find_least();
    }

    fn count_on(&mut self, node: &NodeView) -> Option<usize> {
        let count = self
            .counts
            .get_mut(node.label(&self.constraint.topology_key)?)?;
        *count += 1;
        Some(*count)
    }

    /// Counts one more such pod.
    pub fn add(&mut self, node: &NodeView) {
        if self.counts_itself && self.count_on(node) == Some(self.least.0 + 1) {
            self.least.1 -= 1;
            if self.least.1 == 0 {
                self.find_least();
            }
        }
    }

    /// Counts a pod that the scheduler may bind before this one or after it. It may raise its own domain's count by then,
    /// but need not have raised the lowest.
    pub fn add_unbound(&mut self, pod: &PodInfo, other: &PodInfo, node: &NodeView) {
        if pod.spreads_with(self.constraint, other) {
            self.count_on(node);
        }
    }
}
