//! The Queue kind.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::crd::{Column, Names};
use super::{
    BackendSpec, Condition, Flavor, FlavorStatus, GROUP, LabelSelector, Labels, MAX_FLAVORS,
    MAX_TOPOLOGY_LEVELS, Span, Taint, Time, Timeouts, Toleration, VERSION, flavored, is_default,
};
use crate::ResourceList;
use crate::usage::{DAY, KEPT_DAYS};

pub const MAX_QUEUE_DEPTH: usize = 16;

/// A Queue is a line in which wrappers wait, with limits on what they may use together. Its name is its path in a tree:
/// the parent of `root.research.vision` is `root.research`. A wrapper must fit the limits of every queue on the path.
/// An ancestor that is not defined has no limits.
#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.metadata.name == 'root' || self.metadata.name.startsWith('root.')",
        "message": "metadata.name is the queue's path, and must be root or start with 'root.'",
    },
    {
        "rule": format!("self.metadata.name.matches('^[^.]+([.][^.]+){{0,{}}}$')", MAX_QUEUE_DEPTH - 1),
        "message": format!("metadata.name may have at most {MAX_QUEUE_DEPTH} levels"),
    },
]))]
#[expect(
    dead_code,
    reason = "only its schema is used: spec and status are read apart, so one bad half spares the other"
)]
struct Queue {
    /// The spec sets the queue's limits, and the settings that the queue gives to its wrappers.
    spec: Option<QueueSpec>,
    /// The status says what the queue and the queues below it use. Only Muster writes it, and it can be a few seconds
    /// behind.
    status: Option<QueueStatus>,
}

impl QueueSpec {
    pub const NAMES: Names = Names {
        group: GROUP,
        version: VERSION,
        kind: "Queue",
        plural: "queues",
        namespaced: false,
    };
}

pub fn queue_definition() -> Value {
    QueueSpec::NAMES.definition::<Queue>(&[
        Column::new("State", "string", ".status.state"),
        Column::new("Running", "integer", ".status.running"),
        Column::new("Pending", "integer", ".status.pending"),
        Column::new("Usage", "string", ".status.summary"),
        Column::AGE,
    ])
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QueueSpec {
    /// The most that this queue and the queues below it may use together. Any resource name is allowed, and `pods`
    /// counts pods. A resource that is not named here is not limited.
    pub max: ResourceList,
    /// The largest number of wrappers that may be admitted at the same time in this queue and the queues below it.
    /// Default: no limit.
    pub max_running: Option<u32>,
    /// Limits for each user, over all of that user's work in this queue and the queues below it.
    pub per_user: PerUser,
    /// The longest that an attempt may run in this queue or below it. It takes the place of a longer `timeouts.run`, or
    /// of none. The smallest value on the queue's path applies, and `0s` sets no limit. Default: no limit.
    pub max_run_time: Option<Span>,
    /// The resource-hours that this queue and the queues below it may use in a period. Beyond them, their work has no
    /// guarantee and only borrows what other queues leave.
    pub budget: Option<Budget>,
    /// Set by the dispatcher while the budget is used up.
    #[serde(skip)]
    pub is_over_budget: bool,
    /// The highest priority that counts for a wrapper in this queue or below it, including what the wrapper has gained
    /// through `prioritySlope`. The lowest value on the queue's path applies. Default: no limit.
    pub max_priority: Option<i32>,
    /// Selects the namespaces that may use this queue and the queues below it. Default: all namespaces.
    pub namespace_selector: LabelSelector,
    /// Other names for this queue, each for one namespace. Work in that namespace that names the alias waits in this
    /// queue. An alias called `default` also takes the work for which neither the work nor its namespace names a queue.
    /// An alias gives no access that `namespaceSelector` refuses. If several queues have the same alias, it leads to
    /// the first of them by name, and each gets a warning.
    pub aliases: Vec<QueueAlias>,
    /// Priorities by name, for wrappers in this queue and the queues below it. Muster looks a wrapper's
    /// `priorityClassName` up here before it looks among the cluster's PriorityClasses. For each name, the number of
    /// the nearest queue on the path applies.
    pub priority_classes: BTreeMap<String, i32>,
    /// If true, the queue admits wrappers although it has queues below it. Those queues can reclaim capacity from such
    /// wrappers. Default: false.
    pub accepts_work: bool,
    /// Its guarantee is not scaled down when it and its siblings ask for more than their parent has. Only the nodes of
    /// MCAD's quota trees have this.
    #[serde(skip)]
    pub keeps_whole_guarantee: bool,
    /// Labels that Muster adds to the node selector of every pod in this queue and the queues below it. If an ancestor
    /// sets the same label, the ancestor's value wins.
    pub node_selector: Labels,
    /// Tolerations that Muster adds to every pod in this queue and the queues below it.
    pub tolerations: Vec<Toleration>,
    /// Resources that Muster books on top of each pod's request, for sidecars that are injected later. For each
    /// resource, the amount of the nearest queue on the path applies.
    pub pod_overhead: ResourceList,
    /// Defaults for the timeouts of wrappers in this queue and the queues below it. For each timeout, the value of the
    /// nearest queue on the path applies.
    pub timeouts: Timeouts,
    /// Node pools that an autoscaler can grow. Muster admits a pod that could run on a node of such a pool even if no
    /// existing node has capacity for it. The queues below this one inherit the pools.
    pub elastic_pools: Vec<ElasticPool>,
    /// Whether this queue and the queues below it admit wrappers. Default: Open.
    pub state: QueueState,
    /// The resources that this queue and the queues below it can claim. Other queues may borrow them while they
    /// are idle, and Muster reclaims them when this queue needs them. If the guarantees of the queue's children add up
    /// to more, Muster scales them down to fit. Default: the sum of the children's guarantees.
    pub guaranteed: ResourceList,
    /// The most of this queue's `guaranteed` that other queues may borrow. The rest stays free for this queue even while
    /// it is idle. A resource that is not named here is lent in full.
    pub lending_limit: ResourceList,
    /// The kinds of node that work in this queue and the queues below it can run on, in the order in which Muster tries
    /// them. A wrapper runs in the first flavor that has both quota and nodes for it. A queue that lists no flavors has
    /// those of its nearest ancestor that does.
    #[schemars(length(max = MAX_FLAVORS), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["name"],
    ))]
    pub flavors: Vec<Flavor>,
    /// The node labels that describe the network, from the widest level to the narrowest, such as block, rack and host.
    /// They apply to work that asks for a `topology`. Default: the levels of the nearest ancestor that has any.
    #[schemars(length(max = MAX_TOPOLOGY_LEVELS), inner(length(min = 1, max = 317)))]
    pub topology_levels: Vec<String>,
    /// The queue's share of the capacity beyond guarantees, relative to the weights of its siblings. A queue with the
    /// weight 0 gets only what its siblings leave. Default: 1.
    #[schemars(range(min = 0))]
    pub weight: Option<f64>,
    /// Makes the fair shares of the queues below this one count recent usage as well as present usage. Past usage fades
    /// with this half-life. The value `0s` switches this off. Default: the value of the nearest ancestor that has one,
    /// or else off.
    pub usage_half_life: Option<Span>,
    /// The policy decides what happens when a gang of this queue cannot start. Default: the policy of the nearest
    /// ancestor that has one, or else Backfill.
    pub policy: Option<PolicySpec>,
    /// These settings decide what a waiting gang of this queue may evict, and how this queue's own work is evicted.
    pub preemption: Preemption,
    /// Hands the decision when wrappers start, and where their pods run, to another quota system. That system takes the
    /// place of Muster's check that the pods fit the nodes. The limits of this queue still apply. Default: the back end
    /// of the nearest ancestor that has one, or else none.
    pub backend: Option<BackendSpec>,
}

/// The queue's own amounts together with those of its flavors, under the names that work is charged by.
impl QueueSpec {
    fn with_flavors(&self, own: &ResourceList, list: fn(&Flavor) -> &ResourceList) -> ResourceList {
        let mut all = own.clone();
        // Of two flavors with one name, the first counts.
        for flavor in self.flavors.iter().rev() {
            let amounts = list(flavor).iter();
            all.extend(
                amounts.map(|(resource, amount)| (flavored(resource, &flavor.name), *amount)),
            );
        }
        all
    }

    pub fn charged_guarantee(&self) -> ResourceList {
        self.with_flavors(&self.guaranteed, |flavor| &flavor.guaranteed)
    }

    pub fn charged_max(&self) -> ResourceList {
        self.with_flavors(&self.max, |flavor| &flavor.max)
    }

    pub fn charged_lending_limit(&self) -> ResourceList {
        self.with_flavors(&self.lending_limit, |flavor| &flavor.lending_limit)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PerUser {
    /// The most that one user's work may use together. A resource that is not named here is not limited.
    pub max: ResourceList,
    /// The largest number of one user's wrappers that may be admitted at the same time. Default: no limit.
    pub max_running: Option<u32>,
    /// The largest number of one user's wrappers that may be in line at the same time. Further wrappers wait outside the
    /// line, and join it as the earlier ones start. Default: no limit.
    #[schemars(range(min = 1))]
    pub max_pending: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Budget {
    /// How far back usage counts, such as `30d`. It is rounded up to whole days in UTC, of which today is the last. The
    /// longest period is `400d`.
    pub period: Span,
    /// The hours of each resource, such as `nvidia.com/gpu: 5000`. The budget is used up once any of them is.
    pub hours: ResourceList,
}

impl Budget {
    pub const CONDITION: &str = "WithinBudget";

    pub fn days(&self) -> i64 {
        let days = self.period.as_millis().saturating_add(DAY.as_millis() - 1) / DAY.as_millis();
        days.clamp(1, KEPT_DAYS)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct QueueAlias {
    /// The namespace in which the alias counts.
    #[schemars(length(min = 1, max = 63), pattern(r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$"))]
    pub namespace: String,
    /// The name that work uses for the queue. Case is ignored, and `_` is read as `-`.
    #[schemars(
        length(min = 1, max = 253),
        pattern(r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$")
    )]
    pub name: String,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum QueueState {
    /// The queue admits wrappers that fit.
    #[default]
    Open,
    /// The queue admits nothing. Wrappers that are running go on.
    Held,
    /// The queue admits nothing, and Muster puts its running wrappers back in line.
    Draining,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ElasticPool {
    /// The labels of the pool's nodes. Muster assumes `kubernetes.io/os: linux` unless you give that label.
    pub node_labels: Labels,
    /// The taints of the pool's nodes.
    pub taints: Vec<Taint>,
    /// The resources that the pool's largest node offers to pods. If you set this field, the pool has only those
    /// extended resources, such as GPUs, that you name here. Other resources that you leave out are not limited.
    pub largest_node: ResourceList,
    /// If set, Muster asks the autoscaler for a gang's new nodes with a ProvisioningRequest of this class, and creates
    /// the items only once the request is Provisioned. Default: Muster creates the items at once, and their pending pods
    /// make the pool grow.
    #[schemars(length(min = 1, max = 253))]
    pub provisioning_class: Option<String>,
    /// The `parameters` of that ProvisioningRequest.
    pub provisioning_parameters: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct PolicySpec {
    /// The policy. Backfill reserves capacity for the first gang that cannot start, and lets later gangs pass it if
    /// they cannot delay it. Strict also reserves capacity, but lets no gang of the same queue pass. BestEffort
    /// reserves nothing, and lets every gang pass that fits.
    #[schemars(extend("enum" = ["Backfill", "BestEffort", "Strict"]))]
    pub name: String,
    /// The settings of the policy. Backfill and Strict have one setting, `patience`, which is `1h` by default. It says
    /// how long a reservation gives way to queues that have less of their fair share.
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preemption {
    /// Whether a wrapper may evict wrappers of lower priority in its own queue. The value of the nearest queue on the
    /// path applies. Default: false.
    pub lower_priority: Option<bool>,
    /// Whether the queue may evict the work of borrowers to get its guarantee back. The value of the nearest queue on
    /// the path applies. Default: true.
    pub reclaim: Option<bool>,
    /// The longest grace period that a pod in this queue or below it gets when it is preempted. The smallest value on
    /// the queue's path applies. Default: `10m`.
    pub max_grace_period: Option<Span>,
    /// When a preempted gang starts again, it is safe from reclaim for as long as the run time that it has lost to
    /// preemptions, but no longer than this. The value `0s` switches the protection off. The smallest value on the
    /// queue's path applies. Default: `6h`.
    pub max_protection: Option<Span>,
    /// The longest that a gang of this queue waits so that less work is lost, before it evicts. It waits for victims that
    /// are about to end, and for longer the more work they would lose. The value `0s` has it evict at once. The value
    /// of the nearest queue on the path applies. Default: `6h`.
    pub max_wait: Option<Span>,
    /// How long after its start a gang of this queue is safe from preemption. The smallest value on the queue's path
    /// applies. Default: `0s`.
    pub min_run_time: Option<Span>,
    /// How long before its eviction a running gang of this queue is told, so that it can write a checkpoint. The
    /// smallest value on the queue's path applies. Default: `0s`.
    pub notice: Option<Span>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RecentUsage {
    /// The fading average of the queue's usage, as it was at the time `at`.
    pub average: ResourceList,
    /// The queue's usage since the time `at`.
    pub usage: ResourceList,
    /// When the queue's usage last changed.
    pub at: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QueueStatus {
    /// The state that is in effect. It is the queue's own state, unless an ancestor has a stricter one.
    pub state: QueueState,
    /// The resources that wrappers in this queue and below it have booked or use, including pods that they have left
    /// behind.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: ResourceList,
    /// What the queue uses beyond the part of its guarantee that covers its work. A resource counts only if the queue
    /// or one of its siblings has a guarantee for it.
    #[serde(skip_serializing_if = "is_default")]
    pub borrowed: ResourceList,
    /// What the queue would get if it and every sibling that has work asked for everything. It is set only while the
    /// queue has work.
    #[serde(skip_serializing_if = "is_default")]
    pub fair_share: ResourceList,
    /// The history of the queue's usage. Muster keeps it while an ancestor has `usageHalfLife`.
    #[serde(skip_serializing_if = "is_default")]
    pub recent_usage: Option<RecentUsage>,
    /// By how much the usage is above `max`, as it can be after `max` was lowered. Muster evicts nothing for that
    /// reason, and admits nothing more.
    #[serde(skip_serializing_if = "is_default")]
    pub excess: ResourceList,
    /// The usage of each of the queue's flavors.
    #[serde(skip_serializing_if = "is_default")]
    pub flavors: Vec<FlavorStatus>,
    /// The usage compared with `max`, as one line of text.
    pub summary: String,
    /// The number of admitted wrappers in this queue and the queues below it.
    pub running: u32,
    /// The number of waiting wrappers in this queue and the queues below it.
    pub pending: u32,
    /// Names the fields and parameters that Muster ignores, and the settings that contradict each other or those of an
    /// ancestor.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// The conditions that `kubectl wait --for=condition=` can wait for. Ready is true if the queue admits wrappers.
    /// WithinMax is true if the usage is not above `max`. Consistent is true if the queue's settings contradict neither
    /// each other nor those of an ancestor. A queue with a budget also has WithinBudget.
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` of the queue for which Muster computed this status.
    pub observed_generation: i64,
}
