//! The original operator's names for a cluster's parts, and their kinds.

use muster_api::GroupKind;

pub const NAME_LABEL: &str = "spark.operator/spark-cluster-name";
/// Each is the name of an item, of its container, and the value of its pods' label `spark-role`.
pub const MASTER: &str = "master";
pub const WORKER: &str = "worker";
pub const AUTOSCALER: GroupKind = GroupKind::fixed("autoscaling", "HorizontalPodAutoscaler");
pub const BUDGET: GroupKind = GroupKind::fixed("policy", "PodDisruptionBudget");
pub const POLICY: GroupKind = GroupKind::fixed("networking.k8s.io", "NetworkPolicy");
