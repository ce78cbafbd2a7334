//! The kinds of item that Muster knows.
//!
//! To add one, implement `ItemKind` in a file of this folder and add it to `KINDS`. That also allows the kind by
//! default and gives the controller rights to it, so list the kind in `docs/reference/items.md`, and regenerate the chart's
//! files:
//!
//! ```sh
//! cargo run -- crds --out crds --chart-data charts/muster/files
//! ```
//!
//! The plural in the RBAC rule is guessed from the kind's name, in `../allowed.rs`. Check it against the kind's CRD:
//! with a wrong plural, the controller has no rights to the kind.

mod apps;
mod job;
mod job_set;
mod kubeflow;
mod leader_worker_set;
mod pod;
mod podless;
mod ray;
mod spark_application;

pub use job::{JobProgress, job_progress};
use muster_api::{GroupKind, names};

pub use ray::{CLEANUP_TIME, is_cleanup_pod};
use serde_json::Value;

use self::spark_application::SparkApplication;
use super::ends::EndRules;
use super::error::ItemError;
use super::inferred::InferredGroup;
use super::kind::ItemKind;
use super::limits::MAX_GROUPS;

pub static KINDS: &[&dyn ItemKind] = &[
    &pod::Pod,
    &job::Job,
    &apps::Deployment,
    &apps::StatefulSet,
    &apps::ReplicaSet,
    &job_set::JobSet,
    &kubeflow::TrainingJob {
        kind: "PyTorchJob",
        roles_field: "pytorchReplicaSpecs",
    },
    &kubeflow::TrainingJob {
        kind: "TFJob",
        roles_field: "tfReplicaSpecs",
    },
    &kubeflow::TrainingJob {
        kind: "MPIJob",
        roles_field: "mpiReplicaSpecs",
    },
    &kubeflow::TrainingJob {
        kind: "XGBoostJob",
        roles_field: "xgbReplicaSpecs",
    },
    &kubeflow::TrainingJob {
        kind: "PaddleJob",
        roles_field: "paddleReplicaSpecs",
    },
    &kubeflow::TrainingJob {
        kind: "JAXJob",
        roles_field: "jaxReplicaSpecs",
    },
    &kubeflow::TrainingJob {
        kind: "MXJob",
        roles_field: "mxReplicaSpecs",
    },
    &kubeflow::TrainJob,
    &ray::RayCluster,
    &ray::RayJob,
    &leader_worker_set::LeaderWorkerSet,
    &SparkApplication {
        group: "sparkoperator.k8s.io",
    },
    &SparkApplication {
        group: "spark.apache.org",
    },
    &podless::Service,
    &podless::ConfigMap,
    &podless::Secret,
    &podless::PersistentVolumeClaim,
    &podless::Plain("resource.k8s.io", "ResourceClaim"),
    &podless::Plain("resource.k8s.io", "ResourceClaimTemplate"),
    &podless::Route,
    &podless::Plain("networking.k8s.io", "Ingress"),
    &podless::Plain("scheduling.x-k8s.io", "PodGroup"),
    &podless::Plain("scheduling.sigs.k8s.io", "PodGroup"),
    &podless::Plain("scheduling.volcano.sh", "PodGroup"),
];

/// A kind that is not in the list gets the defaults of `ItemKind`.
pub fn of(kind: &GroupKind) -> &'static dyn ItemKind {
    match KINDS.iter().find(|known| known.names() == kind.names()) {
        Some(known) => *known,
        None if kind.kind == "SparkApplication" => &SparkApplication { group: "" },
        None => &podless::Plain("", ""),
    }
}

pub fn default_end_rules(kind: &GroupKind) -> Option<EndRules> {
    of(kind).end_rules()
}

/// The task groups of an object called `name`, with distinct names. `None` if Muster does not know its kind's pods.
pub fn infer(
    kind: &GroupKind,
    name: &str,
    object: &Value,
) -> Result<Option<Vec<InferredGroup>>, ItemError> {
    let Some(mut groups) = of(kind).groups(name, object)? else {
        return Ok(None);
    };
    for index in 1..groups.len().min(MAX_GROUPS) {
        if groups[..index]
            .iter()
            .any(|earlier| earlier.name == groups[index].name)
        {
            groups[index].name = names::shortened(&format!("{}-{index}", groups[index].name));
        }
    }
    Ok(Some(groups))
}

pub fn size_field(kind: &GroupKind) -> Option<&'static str> {
    of(kind).size_field()
}
