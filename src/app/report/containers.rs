//! Which containers of a piece of work have a log to show.

use std::collections::BTreeSet;

use muster_api::ReadError;
use muster_workload::view::{Raw, Uid};
use serde_json::Value;

use super::Work;

/// One run of one container.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ContainerRun {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    /// The pod's name, with the container's if it has several.
    pub label: String,
    /// Whether the kubelet also has the log of a run before this one.
    pub has_restarted: bool,
    run: (Uid, u64),
}

#[derive(Debug, thiserror::Error)]
pub enum ContainerError {
    #[error("it has no {what} {name:?}, only {}", known.join(", "))]
    Unknown {
        what: &'static str,
        name: String,
        known: Vec<String>,
    },
    #[error(transparent)]
    UnreadablePod(#[from] ReadError),
}

fn must_have(
    what: &'static str,
    wanted: Option<&str>,
    known: BTreeSet<&str>,
) -> Result<(), ContainerError> {
    match wanted.filter(|name| !known.is_empty() && !known.contains(name)) {
        Some(name) => Err(ContainerError::Unknown {
            what,
            name: name.into(),
            known: known.into_iter().map(Into::into).collect(),
        }),
        None => Ok(()),
    }
}

/// The container runs that have a log, in the order of the pods, with init containers first.
pub fn container_runs(
    work: &Work,
    pods: &[Raw],
    item: Option<&str>,
    container: Option<&str>,
) -> Result<Vec<ContainerRun>, ContainerError> {
    must_have(
        "item",
        item,
        work.items().iter().map(|item| item.name.as_str()).collect(),
    )?;
    let is_chosen = |pod: &&Raw| {
        item.is_none()
            || work
                .item_of(pod.meta.membership().as_ref())
                .map(|its| its.name.as_str())
                == item
    };
    let (mut container_runs, mut names) = (Vec::new(), Vec::new());
    for pod in pods.iter().filter(is_chosen) {
        let (object, meta) = (pod.read::<Value>()?, &pod.meta);
        let both = |part: &str, lists: [&str; 2]| {
            Vec::from_iter(
                lists
                    .into_iter()
                    .filter_map(|list| object[part][list].as_array())
                    .flatten(),
            )
        };
        let all = both("spec", ["initContainers", "containers"]);
        names.extend(
            all.iter()
                .filter_map(|one| one["name"].as_str())
                .map(str::to_owned),
        );
        for status in both("status", ["initContainerStatuses", "containerStatuses"]) {
            let name = status["name"].as_str().unwrap_or_default();
            // A container that waits to be restarted still has the log of its last run.
            let ends = [
                &status["state"]["running"],
                &status["state"]["terminated"],
                &status["lastState"]["terminated"],
            ];
            if ends.iter().any(|state| state.is_object())
                && container.is_none_or(|wanted| wanted == name)
            {
                container_runs.push(ContainerRun {
                    namespace: meta.namespace.to_string(),
                    pod: meta.name.to_string(),
                    container: name.into(),
                    label: if all.len() > 1 {
                        format!("{}/{name}", meta.name)
                    } else {
                        meta.name.to_string()
                    },
                    has_restarted: status["restartCount"].as_u64() > Some(0),
                    run: (
                        meta.uid.clone(),
                        status["restartCount"].as_u64().unwrap_or_default(),
                    ),
                });
            }
        }
    }
    // While the work goes on, a pod that has the container may yet come.
    if container_runs.is_empty() && work.summary().state.is_final() {
        must_have(
            "container",
            container,
            names.iter().map(String::as_str).collect(),
        )?;
    }
    Ok(container_runs)
}
