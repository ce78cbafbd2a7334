//! A pod's status, and what follows from it: its real size, its trouble, and how it ended.

use std::collections::BTreeMap;

use serde::Deserialize;
use smol_str::SmolStr;

use crate::api::{PodFailure, PodLoss, Reason, Time};
use crate::resources::{Effective, PodSpec, Requirements, ResourceList};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Pending,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: Phase,
    reason: String,
    message: String,
    pub nominated_node_name: String,
    conditions: Vec<Condition>,
    pub container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    r#type: SmolStr,
    status: SmolStr,
    reason: String,
    message: String,
    last_transition_time: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    name: String,
    pub state: ContainerState,
    allocated_resources: Option<ResourceList>,
    resources: Option<Requirements>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    waiting: Option<Detail>,
    pub terminated: Option<Detail>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Detail {
    pub reason: String,
    message: String,
    pub exit_code: i32,
    pub finished_at: Option<Time>,
}

impl Status {
    pub fn condition(&self, r#type: &str, status: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == r#type && condition.status == status)
    }

    pub fn is_unschedulable(&self) -> bool {
        self.condition("PodScheduled", "False").is_some_and(|condition| condition.reason == "Unschedulable")
    }

    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    /// While a pod is resized it counts for the largest of what it asks for, was given, and really has.
    pub fn size(&self, spec: &PodSpec) -> Effective {
        let total = |size: fn(&ContainerStatus) -> Option<Requirements>| {
            let sizes: BTreeMap<_, _> = self.containers().filter_map(|c| Some((c.name.as_str(), size(c)?))).collect();
            (!sizes.is_empty()).then(|| Effective::of_pod(&spec.resized(&sizes)))
        };
        let given = total(|c| Some(Requirements { requests: c.allocated_resources.clone()?, ..Default::default() }));
        let actual = total(|c| c.resources.clone());
        let mut size = Effective::of_pod(spec);
        if actual.is_some() && self.condition("PodResizePending", "True").is_some_and(|c| c.reason == "Infeasible") {
            (size.requests, size.limits) = Default::default();
        }
        for other in given.iter().chain(&actual) {
            size.requests.raise_to(&other.requests);
            size.limits.raise_to(&other.limits);
        }
        size
    }

    pub fn trouble(&self) -> Option<(String, String)> {
        let of_container = |container: &ContainerStatus| match &container.state {
            ContainerState { waiting: Some(waiting), .. } => {
                let normal = matches!(waiting.reason.as_str(), "" | "ContainerCreating" | "PodInitializing");
                (!normal).then(|| (waiting.reason.clone(), waiting.message.clone()))
            }
            ContainerState { terminated: Some(end), .. } if end.exit_code != 0 => {
                Some((end.reason.clone(), format!("container {} exited with code {}", container.name, end.exit_code)))
            }
            _ => None,
        };
        let unscheduled = self.condition("PodScheduled", "False").filter(|c| c.reason != "SchedulingGated");
        match self.phase {
            Phase::Succeeded => None,
            _ if !self.reason.is_empty() => Some((self.reason.clone(), self.message.clone())),
            _ => {
                self.containers().find_map(of_container).or(unscheduled.map(|c| (c.reason.clone(), c.message.clone())))
            }
        }
    }

    pub fn failure(
        &self,
        name: &str,
        created: Time,
        spec: &PodSpec,
        loss: Option<&PodLoss>,
        told_to_stop: bool,
    ) -> Option<PodFailure> {
        let ends = self.containers().filter_map(|container| container.state.terminated.as_ref());
        let end = ends.filter(|end| end.exit_code != 0).min_by_key(|end| end.finished_at);
        // A pod that is not restarted has failed with its first container, even while another runs on.
        let doomed = spec.restart_policy == "Never"
            && self
                .container_statuses
                .iter()
                .any(|c| c.state.terminated.as_ref().is_some_and(|end| end.exit_code != 0));
        let target = loss.and(self.condition("DisruptionTarget", "True")).map(|target| &target.reason);
        let reason = [target, Some(&self.reason), end.map(|end| &end.reason)]
            .into_iter()
            .flatten()
            .find(|reason| !reason.is_empty());
        (loss.is_some() || (!told_to_stop && (self.phase == Phase::Failed || doomed))).then(|| PodFailure {
            at: end.and_then(|end| end.finished_at).or(loss.map(|loss| loss.at)).unwrap_or(created),
            pod: name.to_owned(),
            exit_code: end.map(|end| end.exit_code),
            reason: reason.map(|reason| reason.chars().take(128).collect()).unwrap_or_default(),
        })
    }

    pub fn loss(&self, name: &str, created: Time, deleting: bool) -> Option<PodLoss> {
        let loss = |at, reason, cause: &str, words: &str| {
            let words: String = words.chars().take(256).collect();
            Some(PodLoss { at, reason, message: format!("pod {name} was lost ({cause}): {words}") })
        };
        if let Some(target) = self.condition("DisruptionTarget", "True") {
            let at = target.last_transition_time.unwrap_or(created);
            let ended_before =
                |c: &ContainerStatus| c.state.terminated.as_ref().is_some_and(|e| e.finished_at < Some(at));
            let had_ended = !self.container_statuses.is_empty() && self.container_statuses.iter().all(ended_before);
            // The condition alone proves nothing: it is also set for an eviction that is then called off.
            if (deleting || self.phase == Phase::Failed) && !had_ended {
                return loss(at, Reason::Disrupted, &target.reason, &target.message);
            }
        }
        // Only the node gives a failed pod as a whole a reason, apart from the pod's own deadline and storage limits.
        let own_fault = matches!(self.reason.as_str(), "" | "DeadlineExceeded" | "Evicted");
        if self.phase == Phase::Failed && !own_fault {
            return loss(created, Reason::NodeFailure, &self.reason, &self.message);
        }
        None
    }
}
