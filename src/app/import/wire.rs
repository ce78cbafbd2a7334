//! Kueue's objects, with every field that the import knows. One type serves all versions of a kind.

use std::fmt;

use muster_api::{LabelSelector, Labels, Quantity, Taint, Toleration};
use serde::Deserialize;
use serde_json::{Value, json};

pub const GROUP: &str = "kueue.x-k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Cohort,
    ClusterQueue,
    LocalQueue,
    ResourceFlavor,
    WorkloadPriorityClass,
}

impl Kind {
    pub const ALL: [Self; 5] = [
        Self::Cohort,
        Self::ClusterQueue,
        Self::LocalQueue,
        Self::ResourceFlavor,
        Self::WorkloadPriorityClass,
    ];

    pub fn plural(self) -> &'static str {
        match self {
            Self::Cohort => "cohorts",
            Self::ClusterQueue => "clusterqueues",
            Self::LocalQueue => "localqueues",
            Self::ResourceFlavor => "resourceflavors",
            Self::WorkloadPriorityClass => "workloadpriorityclasses",
        }
    }

    /// The versions that can be read, newest first. Some releases that have v1beta1 serve Cohorts only as v1alpha1.
    pub fn versions(self) -> &'static [&'static str] {
        match self {
            Self::Cohort => &["v1beta2", "v1beta1", "v1alpha1"],
            _ => &["v1beta2", "v1beta1"],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

#[derive(Deserialize)]
pub struct Head {
    pub metadata: Metadata,
}

#[derive(Deserialize)]
pub struct Metadata {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
}

#[derive(Deserialize)]
pub struct WithSpec<Spec> {
    #[serde(default)]
    pub spec: Spec,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    expecting = "the fields of a ClusterQueue's spec"
)]
pub struct ClusterQueue {
    pub resource_groups: Vec<ResourceGroup>,
    #[serde(alias = "cohort")]
    pub cohort_name: String,
    pub queueing_strategy: Strategy,
    pub namespace_selector: Option<LabelSelector>,
    pub flavor_fungibility: Option<Fungibility>,
    pub preemption: Preemption,
    pub admission_checks: Vec<String>,
    pub admission_checks_strategy: ChecksStrategy,
    pub stop_policy: StopPolicy,
    pub fair_sharing: FairSharing,
    pub admission_scope: AdmissionScope,
    pub concurrent_admission_policy: Option<Value>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    expecting = "the fields of a Cohort's spec"
)]
pub struct Cohort {
    #[serde(alias = "parent")]
    pub parent_name: String,
    pub resource_groups: Vec<ResourceGroup>,
    pub fair_sharing: FairSharing,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    expecting = "the fields of a LocalQueue's spec"
)]
pub struct LocalQueue {
    pub cluster_queue: String,
    pub stop_policy: StopPolicy,
    pub fair_sharing: FairSharing,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    expecting = "the fields of a ResourceFlavor's spec"
)]
pub struct ResourceFlavor {
    pub node_labels: Labels,
    pub node_taints: Vec<Taint>,
    pub tolerations: Vec<Toleration>,
    pub topology_name: Option<String>,
}

#[derive(PartialEq, Deserialize)]
pub struct WorkloadPriorityClass {
    pub value: i32,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "coveredResources and flavors")]
pub struct ResourceGroup {
    pub covered_resources: Vec<String>,
    pub flavors: Vec<FlavorQuotas>,
}

#[derive(PartialEq, Deserialize)]
#[serde(expecting = "a flavor's name and resources")]
pub struct FlavorQuotas {
    pub name: String,
    pub resources: Vec<ResourceQuota>,
}

#[derive(PartialEq, Deserialize)]
#[serde(
    rename_all = "camelCase",
    expecting = "a resource's name and nominalQuota"
)]
pub struct ResourceQuota {
    pub name: String,
    pub nominal_quota: Quantity,
    pub borrowing_limit: Option<Quantity>,
    pub lending_limit: Option<Quantity>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum Strategy {
    #[serde(rename = "StrictFIFO")]
    Strict,
    #[default]
    #[serde(rename = "BestEffortFIFO")]
    BestEffort,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum StopPolicy {
    #[default]
    None,
    Hold,
    HoldAndDrain,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fungibility {
    when_can_borrow: Option<String>,
    when_can_preempt: Option<String>,
    preference: Option<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preemption {
    pub reclaim_within_cohort: Reclaim,
    pub borrow_within_cohort: BorrowWithinCohort,
    pub within_cluster_queue: WithinQueue,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum Reclaim {
    #[default]
    Never,
    LowerPriority,
    Any,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum WithinQueue {
    #[default]
    Never,
    LowerPriority,
    LowerOrNewerEqualPriority,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BorrowWithinCohort {
    pub policy: WhileBorrowing,
    max_priority_threshold: Option<i32>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum WhileBorrowing {
    #[default]
    Never,
    LowerPriority,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChecksStrategy {
    pub admission_checks: Vec<CheckRule>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckRule {
    pub name: String,
    #[serde(default)]
    on_flavors: Vec<String>,
}

#[derive(Default, PartialEq, Deserialize)]
pub struct FairSharing {
    weight: Option<Quantity>,
}

impl FairSharing {
    /// `None` for the default, which the API server writes into every object that has `fairSharing`.
    pub fn weight(&self) -> Option<Value> {
        let weight = self.weight.filter(|weight| *weight != Quantity::ONE)?;
        Some(if weight.milli().is_multiple_of(1000) {
            json!(weight.milli() / 1000)
        } else {
            json!(weight.milli() as f64 / 1000.0)
        })
    }
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionScope {
    pub admission_mode: AdmissionMode,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum AdmissionMode {
    #[default]
    NoAdmissionFairSharing,
    UsageBasedAdmissionFairSharing,
}
