//! Kueue's objects, with every field that the import knows. One type serves all versions of a kind.

use std::collections::BTreeMap;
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
    Topology,
    AdmissionCheck,
    ProvisioningRequestConfig,
}

impl Kind {
    pub const ALL: [Self; 8] = [
        Self::Cohort,
        Self::ClusterQueue,
        Self::LocalQueue,
        Self::ResourceFlavor,
        Self::WorkloadPriorityClass,
        Self::Topology,
        Self::AdmissionCheck,
        Self::ProvisioningRequestConfig,
    ];

    pub fn plural(self) -> &'static str {
        match self {
            Self::Cohort => "cohorts",
            Self::ClusterQueue => "clusterqueues",
            Self::LocalQueue => "localqueues",
            Self::ResourceFlavor => "resourceflavors",
            Self::WorkloadPriorityClass => "workloadpriorityclasses",
            Self::Topology => "topologies",
            Self::AdmissionCheck => "admissionchecks",
            Self::ProvisioningRequestConfig => "provisioningrequestconfigs",
        }
    }

    /// The versions that can be read, newest first. Some releases that have v1beta1 serve Cohorts and Topologies only
    /// as v1alpha1.
    pub fn versions(self) -> &'static [&'static str] {
        match self {
            Self::Cohort | Self::Topology => &["v1beta2", "v1beta1", "v1alpha1"],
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
    pub flavor_fungibility: Fungibility,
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

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, expecting = "the fields of a Topology's spec")]
pub struct Topology {
    pub levels: Vec<Level>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a level's nodeLabel")]
pub struct Level {
    pub node_label: String,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    expecting = "the fields of an AdmissionCheck's spec"
)]
pub struct AdmissionCheck {
    pub controller_name: String,
    pub parameters: CheckParameters,
    /// v1beta1 stores it, and nothing reads it.
    retry_delay_minutes: Option<i64>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckParameters {
    pub api_group: String,
    pub kind: String,
    pub name: String,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    expecting = "the fields of a ProvisioningRequestConfig's spec"
)]
pub struct ProvisioningRequestConfig {
    pub provisioning_class_name: String,
    pub parameters: BTreeMap<String, String>,
    pub managed_resources: Vec<String>,
    pub retry_strategy: RetryStrategy,
    pub pod_set_updates: Option<Value>,
    pub pod_set_merge_policy: Option<String>,
}

#[derive(PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RetryStrategy {
    backoff_limit_count: i32,
    backoff_base_seconds: i32,
    backoff_max_seconds: i32,
}

/// What the API server writes into an object that has none.
impl Default for RetryStrategy {
    fn default() -> Self {
        Self {
            backoff_limit_count: 3,
            backoff_base_seconds: 60,
            backoff_max_seconds: 1800,
        }
    }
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

impl ResourceGroup {
    pub fn covers(&self, resource: &str) -> bool {
        self.covered_resources.iter().any(|own| own == resource)
    }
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

#[derive(Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fungibility {
    pub when_can_borrow: Option<Search>,
    pub when_can_preempt: Option<Search>,
    pub preference: Option<Preference>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Search {
    /// v1beta1 has a word for each field.
    #[serde(alias = "Borrow", alias = "Preempt")]
    MayStopSearch,
    TryNextFlavor,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Preference {
    BorrowingOverPreemption,
    PreemptionOverBorrowing,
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
    pub on_flavors: Vec<String>,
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
