//! Bare pods: whether a gang of them is whole, and its task groups.

use std::collections::BTreeMap;

use muster_api::{Labels, TaskGroupSpec, Template, Time, labels, names};
use serde_json::Value;
use smol_str::SmolStr;

use super::groups::{checked, task_group};
use super::{PlainError, Settings};
use crate::item::{MAX_PODS, check_group_count};
use crate::resources::fields_that_decide_fit;
use crate::view::Raw;

/// What a pod's Wrapper is made from.
#[derive(Debug)]
pub struct BarePod {
    pub name: SmolStr,
    pub created: Time,
    /// See `Settings::queueing`.
    pub queueing: Labels,
    /// The name of its task group. Pods with the same requirements have the same one.
    pub task_group: SmolStr,
    labels: Labels,
    gang_size: Option<String>,
    spec: Template,
}

impl BarePod {
    pub fn new(pod: &Raw, settings: &Settings) -> Self {
        let (meta, tree) = (&pod.meta, pod.read::<Value>().unwrap_or_default());
        let mut spec = fields_that_decide_fit(&[&tree["spec"]]);
        let whole = Template::new(&spec);
        // `kubectl run` names the container after the pod.
        for container in spec["containers"].as_array_mut().into_iter().flatten() {
            container["name"] = Value::Null;
        }
        Self {
            name: meta.name.clone(),
            created: meta.created.unwrap_or_default(),
            queueing: settings.queueing(meta),
            task_group: format!("pods-{}", names::digest(&spec.to_string(), 8)).into(),
            labels: meta.labels.clone(),
            gang_size: settings.gang_size(meta).map(str::to_owned),
            spec: whole,
        }
    }

    /// A task group of one pod like this.
    pub(super) fn alone_in(&self, group: &str) -> TaskGroupSpec {
        task_group(group, 1, &self.labels, self.spec.tree().unwrap_or_default())
    }

    fn gang_size(&self) -> Result<usize, PlainError> {
        let pod = self.name.clone();
        let Some(text) = &self.gang_size else {
            return Err(PlainError::NoSize(pod));
        };
        let size = text.trim().parse().ok();
        size.filter(|size| (1..=MAX_PODS as usize).contains(size))
            .ok_or_else(|| PlainError::InvalidSize {
                pod,
                text: text.clone(),
            })
    }

    fn queue(&self) -> String {
        let queue = self.queueing.get(labels::QUEUE);
        queue.cloned().unwrap_or_default()
    }
}

/// The pods that a gang starts with, out of its waiting `pods`, oldest first. `served` of its pods have succeeded, or run
/// already.
pub fn pods_of_gang<'a, 'b>(
    pods: &'a [&'b BarePod],
    served: usize,
) -> Result<&'a [&'b BarePod], PlainError> {
    let Some(first) = pods.first() else {
        return Err(PlainError::NoPods);
    };
    let size = first.gang_size()?;
    for pod in pods {
        let disagreement = |key, values| PlainError::Disagreement {
            key,
            pods: [first.name.clone(), pod.name.clone()],
            values,
        };
        let own = pod.gang_size()?;
        if own != size {
            let sizes = [size, own].map(|size| size.to_string());
            return Err(disagreement(labels::GROUP_SIZE, sizes));
        }
        if pod.queue() != first.queue() {
            return Err(disagreement(labels::QUEUE, [first.queue(), pod.queue()]));
        }
    }
    let (found, needed) = (pods.len(), size.saturating_sub(served).max(1));
    pods.get(..needed)
        .ok_or(PlainError::Incomplete { found, needed })
}

/// One group for each set of requirements, with the labels that its pods share.
pub fn groups_of_pods(pods: &[&BarePod]) -> Result<Vec<TaskGroupSpec>, PlainError> {
    let mut groups = BTreeMap::new();
    for pod in pods {
        let (_, count, labels) = groups
            .entry(&pod.task_group)
            .or_insert_with(|| (&pod.spec, 0, pod.labels.clone()));
        labels.retain(|key, value| pod.labels.get(key) == Some(value));
        *count += 1;
    }
    check_group_count(groups.len())?;
    let declared = groups.into_iter().map(|(name, (spec, count, labels))| {
        task_group(name, count, &labels, spec.tree().unwrap_or_default())
    });
    checked(declared.collect())
}
