//! A component's pod sets. For the kinds that Kueue infers too, both must find the same, or Kueue's Workload would not
//! match the AppWrapper.

use muster_api::{GroupKind, Labels};
use muster_workload::item::{InferredGroup, Path, Source, infer};
use serde_json::Value;

use super::tolerance::PREFIX;
use super::wire::PodSet;
use crate::error::{PodSetCause, SpecError};

const ROOT: &str = "template";
const JOB_INDEX: (&str, &str) = (
    "tas-pod-index-label",
    "batch.kubernetes.io/job-completion-index",
);

pub fn kind_of(object: &Value) -> GroupKind {
    GroupKind::of(
        object["apiVersion"].as_str().unwrap_or_default(),
        object["kind"].as_str().unwrap_or_default(),
    )
}

/// Whether the API itself says what a kind's pod sets are.
pub fn is_standard(kind: &GroupKind) -> bool {
    matches!(
        kind.names(),
        ("", "Pod")
            | ("apps", "Deployment" | "StatefulSet")
            | ("batch", "Job")
            | ("jobset.x-k8s.io", "JobSet")
            | ("kubeflow.org", "PyTorchJob")
            | ("ray.io", "RayCluster" | "RayJob")
    )
}

/// The place of a pod set within its component's template.
pub fn path_of(set: &PodSet) -> Result<Path, SpecError> {
    match set.path.strip_prefix(ROOT) {
        Some("") => Ok(Path::default()),
        Some(rest) if rest.len() > 1 && rest.starts_with('.') => Ok(rest.parse()?),
        _ => Err(SpecError::InvalidPodSetPath(set.path.clone())),
    }
}

fn inferred(kind: &GroupKind, object: &Value, group: &InferredGroup) -> Option<PodSet> {
    let Source::Path(path) = &group.source else {
        return None;
    };
    let replicas = |parent: Path| {
        parent.get(object)["replicas"]
            .as_u64()
            .and_then(|n| n.try_into().ok())
            .unwrap_or(1)
    };
    let jobs = replicas(path.parent().parent().parent()).to_string();
    let (count, hints): (u32, &[_]) = match kind.names() {
        ("ray.io", "RayJob") if *path == Path::keys("spec.submitterPodTemplate") => return None,
        ("ray.io", _) if path.to_string().ends_with("headGroupSpec.template") => (1, &[]),
        ("ray.io", _) => (replicas(path.parent()), &[]),
        ("batch", _) => (group.count, &[JOB_INDEX]),
        ("jobset.x-k8s.io", _) => (
            group.count,
            &[
                JOB_INDEX,
                ("tas-sub-group-index-label", "jobset.sigs.k8s.io/job-index"),
                ("tas-sub-group-count", &jobs),
            ],
        ),
        (_, "PyTorchJob") => (
            group.count,
            &[("tas-pod-index-label", "training.kubeflow.org/replica-index")],
        ),
        _ => (group.count, &[]),
    };
    let annotations: Labels = hints
        .iter()
        .map(|(key, value)| (format!("{PREFIX}{key}"), (*value).into()))
        .collect();
    let path = if *path == Path::default() {
        ROOT.into()
    } else {
        format!("{ROOT}.{path}")
    };
    Some(PodSet {
        path,
        replicas: Some(count),
        annotations,
    })
}

/// The declared pod sets, once checked, or else the inferred ones.
pub fn resolve(object: &Value, declared: &[PodSet]) -> Result<Vec<PodSet>, SpecError> {
    let kind = kind_of(object);
    let groups = infer(&kind, "", object)?.unwrap_or_default();
    let found: Vec<_> = groups
        .iter()
        .filter_map(|group| inferred(&kind, object, group))
        .collect();
    if declared.is_empty() {
        return Ok(found);
    }
    for (index, set) in declared.iter().enumerate() {
        let cause = match found.iter().find(|known| known.path == set.path) {
            _ if !path_of(set)?.get(object)["spec"]["containers"].is_array() => {
                PodSetCause::NotAPodTemplate
            }
            _ if declared[..index]
                .iter()
                .any(|earlier| earlier.path == set.path) =>
            {
                PodSetCause::Duplicate
            }
            _ if !is_standard(&kind) => continue,
            Some(known) if known.count() == set.count() => continue,
            Some(known) => PodSetCause::WrongCount {
                actual: known.count(),
                declared: set.count(),
            },
            None => PodSetCause::Unknown {
                kind: kind.kind.to_string(),
            },
        };
        return Err(SpecError::PodSet {
            index,
            path: set.path.clone(),
            cause,
        });
    }
    let is_left_out =
        |known: &&PodSet| is_standard(&kind) && declared.iter().all(|set| set.path != known.path);
    match found.iter().find(is_left_out) {
        Some(known) => Err(SpecError::MissingPodSet {
            path: known.path.clone(),
        }),
        None => Ok(declared.to_vec()),
    }
}
