//! The task groups of a user's object, as its Wrapper declares them.

use std::collections::BTreeMap;

use muster_api::{Labels, TaskGroupSpec, Template, labels, names};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::{PlainError, PlainKind};
use crate::item::{InferredGroup, Source, ValidatedItems, add_to_map, infer, resolve_groups};
use crate::resources::fields_that_decide_fit;

/// Which of an object's pods its gang consists of.
#[derive(Clone, Copy, Debug)]
pub enum Booked<'a> {
    /// Those that it needs to start.
    Minimum,
    /// All that it runs now, for an object that Muster finds running.
    Running,
    /// Those of its minimum that have started, by task group, for a running object whose Wrapper was deleted. Booking
    /// what its spec asks for would let it grow without waiting.
    Started(&'a BTreeMap<SmolStr, u32>),
}

pub(super) fn task_group(name: &str, pods: u32, labels: &Labels, spec: Value) -> TaskGroupSpec {
    let mut template = json!({"spec": spec});
    add_to_map(&mut template, &["metadata", "labels"], labels);
    TaskGroupSpec {
        name: name.to_owned(),
        pod_template: Some(Template::new(&template)),
        min_member: Some(pods),
        ..TaskGroupSpec::default()
    }
}

/// Finds what would make the Wrapper invalid, so that it can be said of the work itself.
pub(super) fn checked(groups: Vec<TaskGroupSpec>) -> Result<Vec<TaskGroupSpec>, PlainError> {
    let in_wrapper = Template::new(&json!({"spec": {"items": [{"taskGroups": groups}]}}));
    in_wrapper.tree().map_err(|_| PlainError::TooDeep)?;
    let resolved = resolve_groups(Vec::new(), &groups, &Value::Null, &mut Vec::new())?;
    ValidatedItems::check_size_of(resolved.iter())?;
    Ok(groups)
}

/// Such a Job makes no more pods, but has failed only once its last pod has stopped.
fn has_given_up(job: &Value) -> bool {
    let mut conditions = job["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|own| own["type"] == "FailureTarget" && own["status"] == "True")
}

fn slice_size(object: &Value) -> Option<u32> {
    let written = |map: &str| object["metadata"][map][labels::SLICE_SIZE].as_str();
    let size = written("labels").or(written("annotations"))?;
    size.trim().parse().ok().filter(|size| *size > 0)
}

fn declare(
    kind: &PlainKind,
    object: &Value,
    group: &InferredGroup,
    booked: Booked,
) -> Result<TaskGroupSpec, PlainError> {
    let mut labels = Labels::new();
    let template = match &group.source {
        Source::Path(path) if path.get(object)["spec"]["nodeName"].as_str() > Some("") => {
            return Err(PlainError::NodeName(path.to_string()));
        }
        Source::Path(path) => path.get(object),
        _ => &group.shape,
    };
    let own = template["metadata"]["labels"].as_object().into_iter();
    labels.extend(
        own.flatten()
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))),
    );
    labels.extend(group.labels.clone());
    let minimum = match kind.kind {
        // A Deployment's pods serve each on their own, so it starts with as many as there is room for.
        "Deployment" => group.count.min(1),
        "Job" if has_given_up(object) => 0,
        _ => group.count.min(group.capacity),
    };
    let pods = match booked {
        Booked::Minimum => minimum,
        Booked::Running => group.capacity,
        Booked::Started(pods) => minimum.min(*pods.get(group.name.as_str()).unwrap_or(&0)),
    };
    // Pods that have succeeded can leave any number, and a pod's slice follows from its index among all of them.
    let slice = slice_size(object).filter(|size| group.count.is_multiple_of(*size));
    let pods = match (slice, booked) {
        _ if pods == 0 || kind.kind == "Deployment" => pods,
        (Some(_), Booked::Minimum) => group.count,
        (Some(size), _) => pods.next_multiple_of(size),
        (None, _) => pods,
    };
    let spec = fields_that_decide_fit(&[&template["spec"], &group.added]);
    Ok(TaskGroupSpec {
        starts_later: !group.at_start,
        ..task_group(&group.name, pods, &labels, spec)
    })
}

fn check_suspendable(kind: &PlainKind, object: &Value) -> Result<(), PlainError> {
    let spec = &object["spec"];
    let cause = match kind.kind {
        "RayJob" if spec["rayClusterSpec"].is_null() => {
            "a RayJob needs a rayClusterSpec of its own"
        }
        "RayJob" if spec["shutdownAfterJobFinishes"] != true => {
            "a RayJob needs shutdownAfterJobFinishes: true"
        }
        _ => return Ok(()),
    };
    Err(PlainError::CannotBeSuspended(cause))
}

pub fn groups_of_object(
    kind: &PlainKind,
    object: &Value,
    booked: Booked,
) -> Result<Vec<TaskGroupSpec>, PlainError> {
    check_suspendable(kind, object)?;
    let name = names::shortened(object["metadata"]["name"].as_str().unwrap_or_default());
    let inferred = infer(&kind.group_kind(), &name, object)?.unwrap_or_default();
    let declared = inferred
        .iter()
        .map(|group| declare(kind, object, group, booked));
    checked(declared.collect::<Result<_, _>>()?)
}
