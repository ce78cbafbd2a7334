//! A queue's spec, merged with those of its ancestors.

use std::collections::BTreeMap;

use muster_api::{
    BackendSpec, ElasticPool, Labels, Preemption, QueueSpec, QueueState, ResourceList, Span,
    Timeouts, Toleration,
};

use super::flavors::Flavors;
use super::policy::Policy;

const MAX_GRACE: Span = Span::seconds(600);
const MAX_PROTECTION: Span = Span::seconds(6 * 3600);
const MAX_WAIT: Span = Span::seconds(6 * 3600);

#[derive(Clone, Debug, Default)]
pub struct EffectiveQueueSpec {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub flavors: Flavors,
    /// From the widest level to the narrowest.
    pub topology_levels: Vec<String>,
    pub pod_overhead: ResourceList,
    pub timeouts: Timeouts,
    max_run_time: Option<Span>,
    /// The queue or an ancestor has used up its budget.
    pub is_over_budget: bool,
    pub pools: Vec<ElasticPool>,
    pub backend: Option<BackendSpec>,
    pub max_priority: Option<i32>,
    pub priority_classes: BTreeMap<String, i32>,
    pub policy: Policy,
    preemption: Preemption,
    /// The `usageHalfLife` for the fair shares of the queue's children.
    pub half_life: Option<Span>,
    /// The strictest state on the path, and the queue that has it.
    pub state: (QueueState, String),
}

impl EffectiveQueueSpec {
    pub fn reclaims(&self) -> bool {
        self.preemption.reclaim.unwrap_or(true)
    }

    pub fn evicts_lower(&self) -> bool {
        self.preemption.lower_priority.unwrap_or(false)
    }

    /// The longest grace period that a pod gets when its room is taken.
    pub fn max_grace(&self) -> Span {
        self.preemption.max_grace_period.unwrap_or(MAX_GRACE)
    }

    pub fn max_protection(&self) -> Span {
        self.preemption.max_protection.unwrap_or(MAX_PROTECTION)
    }

    pub fn max_wait(&self) -> Span {
        self.preemption.max_wait.unwrap_or(MAX_WAIT)
    }

    pub fn min_run_time(&self) -> Span {
        self.preemption.min_run_time.unwrap_or_default()
    }

    pub fn notice(&self) -> Span {
        self.preemption.notice.unwrap_or_default()
    }

    /// A wrapper's timeouts with the queue's defaults, and within `maxRunTime`.
    pub fn timeouts_of(&self, own: Timeouts) -> Timeouts {
        let mut timeouts = own.or(self.timeouts);
        if let Some(most) = self.max_run_time {
            let own = timeouts.run.filter(|run| *run > Span::ZERO);
            timeouts.run = Some(own.map_or(most, |own| own.min(most)));
        }
        timeouts
    }

    /// The effective spec of a child of this queue.
    pub fn inherited_by(&self, name: &str, spec: &QueueSpec) -> Self {
        let least = |ours: Option<Span>, theirs: Option<Span>| ours.into_iter().chain(theirs).min();
        Self {
            // The ancestor's value wins, or a child could send pods to nodes that its parent may not use.
            node_selector: spec
                .node_selector
                .clone()
                .into_iter()
                .chain(self.node_selector.clone())
                .collect(),
            tolerations: [&self.tolerations[..], &spec.tolerations].concat(),
            flavors: self.flavors.inherited_by(&spec.flavors),
            topology_levels: if spec.topology_levels.is_empty() {
                self.topology_levels.clone()
            } else {
                spec.topology_levels.clone()
            },
            pod_overhead: self
                .pod_overhead
                .clone()
                .into_iter()
                .chain(spec.pod_overhead.clone())
                .collect(),
            timeouts: spec.timeouts.or(self.timeouts),
            max_run_time: least(
                spec.max_run_time.filter(|most| *most > Span::ZERO),
                self.max_run_time,
            ),
            is_over_budget: self.is_over_budget || spec.is_over_budget,
            pools: [&self.pools[..], &spec.elastic_pools].concat(),
            backend: spec.backend.clone().or_else(|| self.backend.clone()),
            max_priority: self.max_priority.into_iter().chain(spec.max_priority).min(),
            priority_classes: self
                .priority_classes
                .clone()
                .into_iter()
                .chain(spec.priority_classes.clone())
                .collect(),
            policy: spec
                .policy
                .as_ref()
                .map_or(self.policy, |own| Policy::from_spec(own).0),
            preemption: Preemption {
                lower_priority: spec
                    .preemption
                    .lower_priority
                    .or(self.preemption.lower_priority),
                reclaim: spec.preemption.reclaim.or(self.preemption.reclaim),
                max_grace_period: least(
                    spec.preemption.max_grace_period,
                    self.preemption.max_grace_period,
                ),
                max_protection: least(
                    spec.preemption.max_protection,
                    self.preemption.max_protection,
                ),
                max_wait: spec.preemption.max_wait.or(self.preemption.max_wait),
                min_run_time: least(spec.preemption.min_run_time, self.preemption.min_run_time),
                notice: least(spec.preemption.notice, self.preemption.notice),
            },
            half_life: spec
                .usage_half_life
                .or(self.half_life)
                .filter(|half_life| *half_life > Span::ZERO),
            state: self.state.clone().max((spec.state, name.to_owned())),
        }
    }
}
