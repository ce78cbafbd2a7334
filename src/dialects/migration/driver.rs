//! The driver pod of an inherited Spark application, and how it has ended.

use std::sync::Arc;

use muster_api::{GroupKind, Labelled, Span};
use muster_workload::view::Pod;
use serde_json::Value;

use super::inherited::{InheritedState, LiveRead, Next, Part};
use super::json::{list, time};
use crate::read::text;

pub const CONTAINER: &str = "spark-kubernetes-driver";
/// How long a missing driver may take to appear, as when a restore creates it after its application.
const GRACE: Span = Span::seconds(5);

#[derive(Debug, PartialEq)]
pub enum Driver {
    Pending,
    Running,
    Succeeded,
    Failed(String),
}

fn drivers(pods: &[Arc<Pod>]) -> impl Iterator<Item = &Arc<Pod>> {
    pods.iter().filter(|pod| {
        pod.info
            .labels
            .label("spark-role")
            .is_some_and(|role| role == "driver")
    })
}

/// The latest driver, if there is one.
pub fn parts(pods: &[Arc<Pod>]) -> Vec<Part> {
    let latest = drivers(pods).max_by_key(|pod| pod.created);
    Vec::from_iter(latest.map(|pod| Part {
        kind: GroupKind::POD,
        name: pod.name.to_string(),
    }))
}

/// Both operators create the driver before they say so in status, and may have been stopped between the two.
pub fn is_submitted(object: &Value, pods: &[Arc<Pod>]) -> bool {
    let created = time(&object["metadata"]["creationTimestamp"]).unwrap_or_default();
    drivers(pods).any(|pod| pod.deleted.is_none() && pod.created >= created)
}

/// The step that removes the old driver, or `None` once it is gone from the cache too. A cached driver would be taken
/// for the next run's.
pub fn removal(remains: &InheritedState) -> Option<Next> {
    remains.parts.first().map(|(_, reading)| {
        if matches!(reading, LiveRead::Present(_)) {
            Next::DeleteParts
        } else {
            Next::Wait
        }
    })
}

/// The Spark container's exit code counts, even while a sidecar keeps the pod running.
/// `None` if the driver seems to be gone, and the API server has yet to confirm that.
pub fn state(remains: &InheritedState, container: &str) -> Option<Driver> {
    match remains.parts.first() {
        Some((_, LiveRead::Present(pod))) => Some(state_of(pod, container)),
        _ if !remains.clock.passed(remains.quiet_since + GRACE) => Some(Driver::Pending),
        _ => remains
            .is_listed
            .then(|| Driver::Failed("driver pod not found".into())),
    }
}

fn state_of(pod: &Value, container: &str) -> Driver {
    let (status, containers) = (&pod["status"], list(&pod["status"]["containerStatuses"]));
    let named = |name: &str| containers.iter().find(|each| each["name"] == name);
    let main = named(container).or_else(|| named(text(&pod["spec"]["containers"][0]["name"])));
    let end = &main.unwrap_or(&Value::Null)["state"]["terminated"];
    match (end["exitCode"].as_i64(), text(&status["phase"])) {
        (Some(0), _) | (None, "Succeeded") => Driver::Succeeded,
        (Some(code), _) => Driver::Failed(format!(
            "driver container failed with ExitCode: {code}, Reason: {:.128}",
            text(&end["reason"])
        )),
        (None, "Failed") => Driver::Failed(
            format!("driver pod failed: {:.128}", text(&status["reason"]))
                .trim_end_matches([':', ' '])
                .into(),
        ),
        (None, "Running") => Driver::Running,
        (None, _) => Driver::Pending,
    }
}
